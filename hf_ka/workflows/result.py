"""What `accumulate` and `extend` return."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka import ranks
from hf_ka.history.examples import read_examples
from hf_ka.history.history import History
from hf_ka.history.verdict import Verdict, verdict_on
from hf_ka.workflows.dry_run import Plan


@dataclass(frozen=True)
class HubSettings:
    push_each_stage: bool = False
    repo_id: str | None = None  # by default the name of the run folder
    token: str | None = field(default=None, repr=False)
    private: bool | None = None
    revision: str | None = None
    force: bool = False

    def publish(self, run: Path) -> str:
        """Returns the model's address."""
        from hf_ka.publishing.hub import publish

        repo_id = self.repo_id or run.absolute().name
        return ranks.on_first(
            lambda: publish(
                run, repo_id, token=self.token, private=self.private, revision=self.revision, force=self.force
            )
        )


@dataclass(repr=False)
class Result:
    """The best student of a run, and how it came about. Print it, or let a notebook display it.

    Attributes:
        model: The best student, as stock transformers loads it from `output_dir / "model"`.
        tokenizer: Its tokenizer.
        history: Every stage, with its scores.
        output_dir: The run folder.
        verdict: "better", "worse" or "no measurable change", against the model as it came. Its `sets` has each
            set's scores and interval, and its `teachers` what each teacher added. None after a dry run.
        plan: After a dry run, what the run would do, with its `seconds` and `disk_bytes`. Otherwise None.
        upload_error: Why the last upload that `push_to_hub=True` asked for failed; None if it did not.
    """

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    history: History
    output_dir: Path
    upload_error: str | None = None
    _hub: HubSettings = field(default_factory=HubSettings)
    plan: Plan | None = None

    @property
    def verdict(self) -> Verdict | None:
        return None if self.plan else verdict_on(self.history)

    def push_to_hub(
        self, repo_id: str, *, private: bool | None = None, token: str | None = None, force: bool = False
    ) -> str:
        """Upload each kept student as one commit with a tag. It is safe to repeat.

        Args:
            repo_id: Such as `me/my-model`.
            private: False makes a new repository public. By default the run's `hub_private_repo`, or else private.
            token: By default the run's `hub_token`, and then the one that you logged in with.
            force: Push the model even if its verdict is `worse`, as the run's own `force` does.

        Returns:
            The model's address.

        Example:
            >>> result.push_to_hub("me/opus-mt-en-de-legal")
        """
        hub = replace(self._hub, repo_id=repo_id, force=force or self._hub.force)
        if private is not None:
            hub = replace(hub, private=private)
        if token is not None:
            hub = replace(hub, token=token)
        return hub.publish(self.output_dir)

    def __repr__(self) -> str:
        return str(self.plan or self.history)

    def _repr_html_(self) -> str | None:
        from hf_ka.reporting.page import render_fragment

        return None if self.plan else render_fragment(self.history, read_examples(self.output_dir))
