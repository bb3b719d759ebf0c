"""Commit a stage whose outcome is settled. The test set is decoded only now, so nothing can depend on it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from transformers import PreTrainedModel

from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Evaluation
from hf_ka.history.examples import ExampleTranslation, StageExamples
from hf_ka.history.scores import ControlScores
from hf_ka.history.stage import Stage, StageKind
from hf_ka.models.directions import record_direction
from hf_ka.models.loading import weights_digest
from hf_ka.models.shipping import save_as_scored
from hf_ka.reporting.token_view import TokenView
from hf_ka.stages.candidates.protocol import Candidate
from hf_ka.stages.comparing import Scored, changes_since_the_start, comparisons_on, credits, scored_after
from hf_ka.stages.context import RunContext
from hf_ka.stages.training import TrainingRecord
from hf_ka.terminal import get_logger

logger = get_logger(__name__)
_EXAMPLES_A_SET = 8
_SAMPLES_A_SET = 100


class Recorder:
    def __init__(self, context: RunContext, tolerance: float, after_commit: Callable[[Stage], None]) -> None:
        self._context = context
        self._tolerance = tolerance
        self._after_commit = after_commit

    def record_untrained(self, stage: Stage, model: PreTrainedModel) -> None:
        """A stage that is kept without judging: the model as it came, or after a surgery."""
        inputs = self._context.inputs
        model.to(self._context.students.device)
        dev = self._context.scorer.evaluate(model, inputs.dev)
        keep = self._context.scorer.evaluate(model, inputs.keep) if inputs.keep else None
        self.record(stage, Candidate(stage.label, lambda: model, dev, keep, TrainingRecord(0, [], {})))

    def record(
        self,
        stage: Stage,
        candidate: Candidate | None = None,
        views: Sequence[TokenView] = (),
        control: Candidate | None = None,
    ) -> None:
        """`candidate` is the stage's best, kept or not. A stage that was not trained has none."""
        examples = StageExamples(translations=[], token_views=[view.to_dict() for view in views])
        save_student = None
        if candidate is not None and candidate.dev is not None:
            examples["translations"] = example_translations(self._context.inputs.dev, candidate.dev)
            model = candidate.make_model()
            self._compare(stage, self._score(stage, candidate, model), control)
            if stage.kept:
                if self._context.run.history.kept and self._context.students.starts_respelled():
                    stage.settings["characters"] = self._context.students.added_characters
                stage.weights = weights_digest(model)
                save_student = partial(self._save, model)
                evaluations = {"dev": candidate.dev, "keep": candidate.keep}
                examples["samples"] = sampled_translations(self._context.inputs.sets, evaluations)
        self._context.run.commit(stage, save_student, examples)

        if stage.kind != StageKind.INITIAL:
            logger.info("Stage %d (%s) %s. %s", stage.index, stage.label, stage.status, stage.reason)
        self._after_commit(stage)

    def ensure_verdict(self) -> None:
        """A stage that an earlier release committed has none."""
        best = self._context.run.history.best
        if not best.changes:
            model = scored_after(self._context, best)
            best.changes = changes_since_the_start(self._context, best, model, self._tolerance)
            self._context.run.save_history()

        if any(change["low"] is None for change in best.changes):
            logger.warning(
                "The student that this run began with has been deleted, so its verdict can have no intervals."
            )

    def _score(self, stage: Stage, candidate: Candidate, model: PreTrainedModel) -> Scored:
        found = {"dev": candidate.dev, "keep": candidate.keep, "test": self._on_test(model)}
        evaluations = {split: evaluation for split, evaluation in found.items() if evaluation}
        for split, evaluation in evaluations.items():
            setattr(stage, split, evaluation.scores)

        statistics = self._context.statistics_of(model, evaluations)
        if stage.kept:
            self._context.store_statistics(stage, statistics)
        return Scored(stage, statistics)

    def _compare(self, stage: Stage, model: Scored, control: Candidate | None) -> None:
        context = self._context
        history = context.run.history

        rivals = {}
        if stage.kind in (StageKind.ADAPT, StageKind.TEACHER):
            rivals["previous"] = scored_after(context, history.best)
            if stage.kept and history.adapted is not history.best:
                rivals["adapted"] = scored_after(context, history.adapted)
        if control is not None and control.dev is not None:
            rivals["control"] = self._score_control(stage, control, control.dev)

        for name, rival in rivals.items():
            on_test = comparisons_on(context, "test", rival, model)
            if on_test:
                stage.comparisons[name] = on_test

        if stage.kept:
            stage.changes = changes_since_the_start(context, stage, model, self._tolerance)
        if stage.kept and stage.kind == StageKind.TEACHER:
            stage.credits = credits(context, stage, model, rivals)

    def _score_control(self, stage: Stage, control: Candidate, dev: Evaluation) -> Scored:
        model = control.make_model()
        test = self._on_test(model)
        stage.control = ControlScores(dev.scores, test.scores if test else None, control.record.steps)
        evaluations = {"dev": dev, "test": test} if test else {"dev": dev}
        return Scored(stage.control, self._context.statistics_of(model, evaluations))

    def _on_test(self, model: PreTrainedModel) -> Evaluation | None:
        context = self._context
        if not context.inputs.test:
            return None
        return context.scorer.evaluate(model.to(context.students.device), context.inputs.test)

    def _save(self, model: PreTrainedModel, folder: Path) -> None:
        codecs = [eval_set.codec for eval_set in self._context.inputs.deciding]
        for codec in codecs:
            record_direction(model.config, codec.direction)
        save_as_scored(model, codecs, self._context.scorer.num_beams, self._context.scorer.max_length, folder)


def sampled_translations(
    sets: Mapping[str, Mapping[str, EvalSet]], evaluations: Mapping[str, Evaluation | None]
) -> dict[str, list[ExampleTranslation]]:
    """By split. Test sentences are left out: reading them would let them steer the next run."""
    samples = {}
    for split in ("dev", "keep"):
        evaluation = evaluations.get(split)
        if evaluation is not None:
            samples[split] = example_translations(sets[split], evaluation, _SAMPLES_A_SET)
    return samples


def example_translations(
    sets: Mapping[str, EvalSet], evaluation: Evaluation, most: int = _EXAMPLES_A_SET
) -> list[ExampleTranslation]:
    """The same evenly spaced sentences at every stage, so that none is picked for looking good."""
    examples = []
    for name, eval_set in sets.items():
        outputs = evaluation.hypotheses[name]
        for row in range(0, len(outputs), math.ceil(len(outputs) / most)):
            example = ExampleTranslation(
                pair=name, source=eval_set.sources[row], reference=eval_set.references[row], output=outputs[row]
            )
            examples.append(example)
    return examples
