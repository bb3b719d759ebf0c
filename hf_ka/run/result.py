"""What a run hands over: its report, its uploads, and the result that `accumulate`, `extend` and `shrink` return."""

import zlib
from dataclasses import dataclass
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.files import atomic
from hf_ka.history.examples import read_examples
from hf_ka.history.history import History
from hf_ka.history.verdict import Verdict, verdict_on
from hf_ka.run.folder import RunFolder
from hf_ka.run.plan import Plan
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed

logger = get_logger(__name__)


def write_report(folder: RunFolder) -> None:
    """The page for the user, and the card in model/."""
    from hf_ka.reporting import page  # matplotlib is slow to import

    ranks.on_first(lambda: page.write_report(folder.path / "report.html", folder.history, read_examples(folder.path)))
    if folder.history.kept:
        ranks.on_first(lambda: _write_card(folder))


def _write_card(folder: RunFolder) -> None:
    """A README.md that the user has written or changed is left alone. Ours ends with a checksum of itself."""
    from hf_ka.publishing.card import make_card
    from hf_ka.publishing.redaction import public_history

    def seal(text: bytes) -> bytes:
        return b"\n<!-- hf-ka %08x -->\n" % zlib.crc32(text)

    file = folder.model / "README.md"
    if file.exists():
        stored = file.read_bytes()
        text = stored[: -len(seal(b""))]
        if stored != text + seal(text):
            return

    name = f"{folder.path.absolute().name}/model"
    card = str(make_card(folder.model, public_history(folder.history), name)).encode()
    with atomic(file) as draft:
        draft.write_bytes(card + seal(card))


def _publish(run: Path, args: KATrainingArguments) -> str:
    """Returns the model's address."""
    from hf_ka.publishing.hub import publish

    repo_id = args.hub_model_id or run.absolute().name
    token, private, revision = args.hub_token, args.hub_private_repo, args.hub_revision
    return ranks.on_first(
        lambda: publish(run, repo_id, token=token, private=private, revision=revision, force=args.force)
    )


@dataclass
class Uploader:
    """For `push_to_hub=True`. A failed upload must not stop the training."""

    run: Path
    args: KATrainingArguments
    error: str | None = None  # of the latest

    def push(self) -> None:
        if not self.args.push_to_hub:
            return
        try:
            logger.info("Pushed to %s", _publish(self.run, self.args))
            self.error = None
        except HfKaError as error:
            self.error = str(error)
            logger.warning("%s Nothing is lost: `hf-ka push` can upload the run later.", error)


@dataclass(repr=False)
class Result:
    """The best student of a run, and how it came about. Print it, or let a notebook display it.

    Attributes:
        model: The best student, as stock transformers loads it from `output_dir / "model"`.
        tokenizer: Its tokenizer.
        history: Every stage, with its scores.
        output_dir: The run folder.
        verdict: "better", "worse" or "no measurable change", against the model as it came; `shrink` gives "smaller".
            Its `sets` has each set's scores and interval, and its `teachers` what each teacher added. None after a
            dry run.
        plan: After a dry run, what the run would do, with its `seconds` and `disk_bytes`. Otherwise None.
        upload_error: Why the last upload that `push_to_hub=True` asked for failed; None if it did not.
    """

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    history: History
    output_dir: Path
    _args: KATrainingArguments
    upload_error: str | None = None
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
        args = changed(self._args, hub_model_id=repo_id, force=force or self._args.force)
        if private is not None:
            args.hub_private_repo = private
        if token is not None:
            args.hub_token = token
        return _publish(self.output_dir, args)

    def __repr__(self) -> str:
        return str(self.plan or self.history)

    def _repr_html_(self) -> str | None:
        from hf_ka.reporting.page import render_fragment

        return None if self.plan else render_fragment(self.history, read_examples(self.output_dir))
