"""Decode several sets with one model, and score each."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.evidence import Evidence, evidence_of, measure_of
from hf_ka.evaluation.significance import difference_between
from hf_ka.evaluation.statistics import score_of_sums
from hf_ka.history.records import Difference
from hf_ka.history.scores import Scores, SetScores
from hf_ka.metrics import Quality
from hf_ka.models.decoding import Translations, translate


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    hypotheses: dict[str, list[str]]  # by set


@dataclass(frozen=True)
class Scorer:
    """Scores every model of a run in the same way."""

    quality: Quality
    num_beams: int
    max_length: int

    def evaluate(self, model: PreTrainedModel, sets: Mapping[str, EvalSet]) -> Evaluation:
        """Processes share the decoding, and all get the same result."""
        scores = {}
        hypotheses = {}
        for name, eval_set in sets.items():
            found = self._translate(model, eval_set)
            quality = ranks.on_first(partial(eval_set.scores, found.texts, self.quality))
            hypotheses[name] = found.texts
            scores[name] = SetScores(
                **quality, sentences=len(found.texts), at_limit=found.at_limit, truncated=found.truncated
            )
        return Evaluation(Scores.mean_of(scores), hypotheses)

    def evidence(self, eval_set: EvalSet, hypotheses: list[str]) -> Evidence:
        return ranks.on_first(lambda: evidence_of(eval_set, hypotheses, self.quality))

    def difference(self, before: Evidence, after: Evidence) -> Difference:
        """In the deciding metric."""
        measure = measure_of(self.quality)
        return difference_between(before[measure], after[measure], score_of_sums(self.quality))

    def _translate(self, model: PreTrainedModel, eval_set: EvalSet) -> Translations:
        with ranks.together(), _without_autocast(model):
            sources = eval_set.sources[ranks.rank() :: ranks.world()]
            inner = model.get_base_model() if hasattr(model, "peft_config") else model
            share = translate(inner, eval_set.codec, sources, num_beams=self.num_beams, max_length=self.max_length)

        shares = ranks.everyone(share)
        return Translations(
            ranks.interleave([share.texts for share in shares]),
            at_limit=sum(share.at_limit for share in shares),
            truncated=sum(share.truncated for share in shares),
        )


@contextmanager
def _without_autocast(model: PreTrainedModel) -> Iterator[None]:
    """accelerate wraps `forward` in autocast. A saved model has no such wrapper, and must reproduce its score."""
    wrapped = vars(model).get("forward")
    if wrapped is None or not hasattr(model, "_original_forward"):
        yield
        return

    model.forward = model._original_forward
    try:
        yield
    finally:
        model.forward = wrapped
