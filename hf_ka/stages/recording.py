"""Commit a stage whose outcome is settled. The test set is decoded only now, so nothing can depend on it."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from transformers import PreTrainedModel

from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Evaluation
from hf_ka.evaluation.significance import paired_bootstrap
from hf_ka.history.examples import ExampleTranslation, StageExamples
from hf_ka.history.records import Comparison
from hf_ka.history.scores import ControlScores
from hf_ka.history.stage import Stage, StageKind
from hf_ka.models.directions import record_direction
from hf_ka.models.loading import save_model, weights_digest
from hf_ka.reporting.token_view import TokenView
from hf_ka.stages.context import RunContext
from hf_ka.stages.training import TrainedModel

logger = logging.getLogger(__name__)
_EXAMPLES_A_SET = 8

Hypotheses = Mapping[str, list[str]]  # by set


class Recorder:
    def __init__(self, context: RunContext, after_commit: Callable[[Stage], None]) -> None:
        self._context = context
        self._after_commit = after_commit
        self._test_hypotheses: dict[int, Hypotheses] = {}  # by stage

    def record(
        self,
        stage: Stage,
        model: PreTrainedModel | None = None,
        dev: Evaluation | None = None,
        views: Sequence[TokenView] = (),
        control: TrainedModel | None = None,
    ) -> None:
        """`model` and `dev` are the candidate's, kept or not. A stage that was not trained has neither."""
        inputs = self._context.inputs
        examples = StageExamples(translations=[], token_views=[view.to_dict() for view in views])
        if control is not None and control.dev is not None:
            stage.control = ControlScores(control.dev.scores, None, control.record.steps)
        if dev is not None:
            stage.dev = dev.scores
            examples["translations"] = example_translations(inputs.dev, dev)
        if dev is not None and inputs.test:
            self._test(stage, model, control)

        save_student = None
        if stage.kept and model is not None:
            stage.weights = weights_digest(model)
            save_student = partial(self._save, model)
        self._context.run.commit(stage, save_student, examples)

        if stage.kind != StageKind.INITIAL:
            logger.info("Stage %d (%s) %s. %s", stage.index, stage.label, stage.status, stage.reason)
        self._after_commit(stage)

    def _test(self, stage: Stage, model: PreTrainedModel, control: TrainedModel | None) -> None:
        """Score the stage on test, and compare it with its rivals there."""
        history = self._context.run.history
        test = self._evaluate_on_test(model)
        stage.test = test.scores
        self._test_hypotheses[stage.index] = test.hypotheses

        rivals = {}
        if stage.kind in (StageKind.ADAPT, StageKind.TEACHER):
            rivals["previous"] = self._hypotheses_after(history.best)
            if stage.kept and history.adapted is not history.best:
                rivals["adapted"] = self._hypotheses_after(history.adapted)
        if stage.control is not None and control is not None:
            control_test = self._evaluate_on_test(control.model)
            stage.control = ControlScores(stage.control.dev, control_test.scores, stage.control.steps)
            rivals["control"] = control_test.hypotheses

        for rival, hypotheses in rivals.items():
            stage.comparisons[rival] = self._compare(hypotheses, test.hypotheses)

    def _evaluate_on_test(self, model: PreTrainedModel) -> Evaluation:
        return self._context.scorer.evaluate(model, self._context.inputs.test)

    def _hypotheses_after(self, stage: Stage) -> Hypotheses:
        """A resumed run decodes them again, so that no test sentence is stored."""
        if stage.index not in self._test_hypotheses:
            student = self._context.students.after(stage)
            self._test_hypotheses[stage.index] = self._evaluate_on_test(student).hypotheses
        return self._test_hypotheses[stage.index]

    def _compare(self, before: Hypotheses, after: Hypotheses) -> dict[str, Comparison]:
        quality = self._context.scorer.quality
        return {
            name: paired_bootstrap(before[name], after[name], test.references, test.direction.target_lang, quality)
            for name, test in self._context.inputs.test.items()
        }

    def _save(self, model: PreTrainedModel, folder: Path) -> None:
        for dev in self._context.inputs.dev.values():
            record_direction(model.config, dev.direction)
        save_model(model, self._context.inputs.tokenizer, folder, self._context.scorer.max_length)


def example_translations(sets: Mapping[str, EvalSet], evaluation: Evaluation) -> list[ExampleTranslation]:
    """The same evenly spaced sentences at every stage, so that none is picked for looking good."""
    examples = []
    for name, eval_set in sets.items():
        outputs = evaluation.hypotheses[name]
        for row in range(0, len(outputs), math.ceil(len(outputs) / _EXAMPLES_A_SET)):
            example = ExampleTranslation(
                pair=name, source=eval_set.sources[row], reference=eval_set.references[row], output=outputs[row]
            )
            examples.append(example)
    return examples
