"""Measure how surely each of a stage's candidates leads the student."""

from collections.abc import Sequence
from functools import cached_property

from hf_ka.evaluation.evidence import lead_between, shows_in_each_measure
from hf_ka.evaluation.scoring import Evaluation
from hf_ka.metrics import metric_title
from hf_ka.stages.checks.protocol import Noise
from hf_ka.stages.context import RunContext
from hf_ka.stages.dev_size import score_error


class NoiseGauge:
    def __init__(self, context: RunContext, taught: Sequence[str], models: int) -> None:
        self._context = context
        self._sets = {name: context.inputs.dev[name] for name in taught}
        self._models = models

    def noise_of(self, dev: Evaluation, gain: float) -> Noise:
        student = self._context.statistics_after(self._context.run.history.best)
        assert student is not None  # the best student is never gone
        after = [self._context.scorer.evidence(eval_set, dev.hypotheses[name]) for name, eval_set in self._sets.items()]
        lead = lead_between([student["dev", name] for name in self._sets], after)

        unmoved = None if shows_in_each_measure(lead, gain) else metric_title(lead.weakest)
        sentences = sum(len(eval_set.sources) for eval_set in self._sets.values())
        return Noise(lead.pooled, sentences, self._models, self._score_error, unmoved)

    @cached_property
    def _score_error(self) -> float:
        return score_error(self._context, list(self._sets))
