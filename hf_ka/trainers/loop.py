"""What `accumulate` and `extend` both do around a stage: load, score, record, report and push."""

import ctypes
import gc
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.history.examples import read_examples
from hf_ka.history.history import History
from hf_ka.history.scores import ControlScores
from hf_ka.history.stage import Stage
from hf_ka.models.directions import record_direction
from hf_ka.models.loading import load_model, load_tokenizer, save_model, weights_digest
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.candidate import Candidate
from hf_ka.trainers.inputs import Inputs
from hf_ka.trainers.run_folder import RunFolder
from hf_ka.trainers.scoring import EvalSet, Evaluation, evaluate

logger = logging.getLogger(__name__)
_EXAMPLES = 8


@dataclass(repr=False)
class Result:
    """The best student of a run, and how it came about. Print it, or let a notebook display it."""

    model: Any
    tokenizer: Any
    history: History
    output_dir: Path
    upload_error: str | None = None  # why the last upload that `push_to_hub=True` asked for failed
    _hub: dict[str, Any] = field(default_factory=dict)

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, token: str | None = None) -> str:
        """Upload each kept student as one commit with a tag. Safe to repeat. Returns the model's address.

        The run's `hub_private_repo`, `hub_token` and `hub_revision` hold where nothing else is given.
        """
        from hf_ka.publishing.hub import publish

        options = dict(self._hub)
        options |= {name: value for name, value in (("private", private), ("token", token)) if value is not None}
        return ranks.on_first(lambda: publish(self.output_dir, repo_id, **options))

    def __repr__(self) -> str:
        return str(self.history)

    def _repr_html_(self) -> str:
        from hf_ka.reporting.page import render_fragment

        return render_fragment(self.history, read_examples(self.output_dir))


@dataclass
class Loop:
    run: RunFolder
    inputs: Inputs
    args: KATrainingArguments
    upload_error: str | None = field(default=None, init=False)
    _test_outputs: dict[int, dict[str, list[str]]] = field(default_factory=dict, init=False)

    def best_student(self) -> Any:
        """Read from disk for every stage, so that a refused one cannot leave a trace."""
        return self.student_after(self.run.history.best)

    def student_after(self, stage: Stage) -> Any:
        return load_model(self.run.student(stage), trust_remote_code=self.args.trust_remote_code).to(self.args.device)

    def score(self, model: Any, sets: Mapping[str, EvalSet]) -> Evaluation:
        decoding = self.run.history.decoding
        return evaluate(model, sets, self.args.metric, decoding["num_beams"], decoding["max_length"])

    def record(
        self,
        stage: Stage,
        model: Any = None,
        dev: Evaluation | None = None,
        views: Any = (),
        control: Candidate | None = None,
    ) -> None:
        """Commit a stage whose outcome is settled. The test set is decoded only now, so nothing can depend on it."""
        examples: dict[str, Any] = {"translations": [], "token_views": [view.to_dict() for view in views]}
        if control is not None and control.dev is not None:
            stage.control = ControlScores(control.dev.scores, None, control.steps)
        if dev is not None:
            stage.dev = dev.scores
            if self.inputs.test:
                self._test(stage, model, control and control.model)
            examples["translations"] = example_translations(self.inputs.dev, dev)
        stage.weights = weights_digest(model) if stage.kept else None
        self.run.commit(stage, (lambda folder: self._export(model, folder)) if stage.kept else None, examples)
        if stage.kind != "initial":
            logger.info("Stage %d (%s) %s. %s", stage.index, stage.label, stage.status, stage.reason)
        self.write_report()
        if stage.kept and stage.kind != "initial":
            self.push()

    def _test(self, stage: Stage, model: Any, control: Any) -> None:
        history, test, others = self.run.history, self.score(model, self.inputs.test), {}
        stage.test, self._test_outputs[stage.index] = test.scores, test.hypotheses
        if stage.kind in ("adapt", "teacher"):
            others["previous"] = self._outputs_after(history.best)
            if stage.kept and history.adapted is not history.best:
                others["adapted"] = self._outputs_after(history.adapted)
        if stage.control is not None:
            found = self.score(control, self.inputs.test)
            stage.control = ControlScores(stage.control.dev, found.scores, stage.control.steps)
            others["control"] = found.hypotheses
        for name, outputs in others.items():
            stage.comparisons[name] = {
                pair: one.compare(outputs[pair], test.hypotheses[pair], self.args.metric)
                for pair, one in self.inputs.test.items()
            }

    def _outputs_after(self, stage: Stage) -> dict[str, list[str]]:
        """A resumed run decodes them again, so that no test sentence is stored."""
        if stage.index not in self._test_outputs:
            self._test_outputs[stage.index] = self.score(self.student_after(stage), self.inputs.test).hypotheses
        return self._test_outputs[stage.index]

    def _export(self, model: Any, folder: Path) -> None:
        for one in self.inputs.dev.values():
            record_direction(model.config, one.codec.direction)
        save_model(model, self.inputs.tokenizer, folder, self.run.history.decoding["max_length"])

    def write_report(self) -> None:
        from hf_ka.reporting.page import write_report

        ranks.on_first(
            lambda: write_report(self.run.path / "report.html", self.run.history, read_examples(self.run.path))
        )

    def _hub(self) -> dict[str, Any]:
        return {"token": self.args.hub_token, "private": self.args.hub_private_repo, "revision": self.args.hub_revision}

    def push(self) -> None:
        """A failed upload must not stop the training."""
        args = self.args
        if not args.push_to_hub:
            return
        from hf_ka.publishing.hub import publish

        name = args.hub_model_id or self.run.path.absolute().name
        try:
            logger.info("Pushed to %s", ranks.on_first(lambda: publish(self.run.path, name, **self._hub())))
            self.upload_error = None
        except HfKaError as error:
            self.upload_error = str(error)
            logger.warning("%s Nothing is lost: `hf-ka push` can repeat the upload.", error)

    def result(self) -> Result:
        self.run.finish()
        self.write_report()
        self.push()
        folder, trust = self.run.path / "model", self.args.trust_remote_code
        model, tokenizer = load_model(folder, trust_remote_code=trust), load_tokenizer(folder, trust_remote_code=trust)
        return Result(
            model.to(self.args.device), tokenizer, self.run.history, self.run.path, self.upload_error, self._hub()
        )


def example_translations(sets: Mapping[str, EvalSet], evaluation: Evaluation) -> list[dict[str, str]]:
    """The same evenly spaced sentences at every stage, so that none is picked for looking good."""
    rows = []
    for pair, outputs in evaluation.hypotheses.items():
        one = sets[pair]
        for i in range(0, len(outputs), -(-len(outputs) // _EXAMPLES)):
            rows.append({"pair": pair, "source": one.sources[i], "reference": one.references[i], "output": outputs[i]})
    return rows


def release_memory() -> None:
    """Trainers are full of cycles, and glibc keeps freed pages unless it is asked for them."""
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
