"""Measure how surely each of a stage's candidates leads the student."""

from collections.abc import Sequence
from functools import cached_property

from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.evaluation.lead import Measure, lead_in_standard_errors, measures_of
from hf_ka.evaluation.scoring import Evaluation
from hf_ka.stages.checks.protocol import Noise
from hf_ka.stages.context import RunContext
from hf_ka.stages.dev_size import score_error


class NoiseGauge:
    def __init__(self, context: RunContext, taught: Sequence[str], models: int) -> None:
        self._context = context
        self._sets = {name: context.inputs.dev[name] for name in taught}
        self._models = models

    def noise_of(self, model: PreTrainedModel, dev: Evaluation) -> Noise:
        lead = lead_in_standard_errors(self._of_student, self._measures(model, dev))
        sentences = sum(len(eval_set.sources) for eval_set in self._sets.values())
        return Noise(lead, sentences, self._models, self._score_error)

    @cached_property
    def _score_error(self) -> float:
        return score_error(self._context, list(self._sets))

    @cached_property
    def _of_student(self) -> list[Measure]:
        best = self._context.run.history.best
        student = self._context.students.after(best)
        dev = self._context.students.dev_after(best) or self._context.scorer.evaluate(student, self._sets)
        return self._measures(student, dev)

    def _measures(self, model: PreTrainedModel, dev: Evaluation) -> list[Measure]:
        return ranks.on_first(lambda: measures_of(model, self._sets, dev.hypotheses, self._context.scorer.quality))
