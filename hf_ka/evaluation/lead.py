"""How surely one model leads another on the dev sets.

BLEU is noisy on a few hundred sentences, since one changed token sends the rest of a translation elsewhere. So three
measures are pooled, which a better model raises together: BLEU, chrF, and the share of the reference tokens that it
predicts. A user's own metric may ask for something else altogether, and stands alone.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from transformers import PreTrainedModel

from hf_ka.corpus.padding import pad_batch
from hf_ka.corpus.ragged import Ragged
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.significance import on_random_halves
from hf_ka.evaluation.statistics import ScoreOfSums, Statistics, mean_of_sums, score_of_sums, statistics_of
from hf_ka.metrics import TITLES, Quality
from hf_ka.models.codec import IGNORE
from hf_ka.models.decoding import length_batches
from hf_ka.models.states import frozen

_BATCH_TOKENS = 1024  # each has logits over the whole vocabulary


@dataclass(frozen=True)
class Measure:
    statistics: dict[str, Statistics]  # by set
    score: ScoreOfSums


def measures_of(
    model: PreTrainedModel, sets: Mapping[str, EvalSet], hypotheses: Mapping[str, list[str]], quality: Quality
) -> list[Measure]:
    is_ours = isinstance(quality, str)

    measures = []
    for metric in TITLES if is_ours else [quality]:
        statistics = {name: statistics_of(eval_set, hypotheses[name], metric) for name, eval_set in sets.items()}
        measures.append(Measure(statistics, score_of_sums(metric)))
    if is_ours:
        statistics = {name: predicted_tokens(model, eval_set) for name, eval_set in sets.items()}
        measures.append(Measure(statistics, mean_of_sums))
    return measures


def predicted_tokens(model: PreTrainedModel, eval_set: EvalSet) -> Statistics:
    """For each sentence, the reference tokens that are the model's first choice in their place, and all its tokens."""
    features = eval_set.features()
    sources = Ragged.of(row["input_ids"] for row in features)
    labels = Ragged.of(row["labels"] for row in features)

    right = np.zeros(len(features))
    with frozen(model):
        for rows in length_batches(np.maximum(sources.lengths, labels.lengths).tolist(), _BATCH_TOKENS):
            batch = {
                name: ids.to(model.device)
                for name, ids in pad_batch(sources, labels, np.array(rows), model.config).items()
            }
            gold = batch.pop("labels")
            is_right = (model(**batch, use_cache=False).logits.argmax(dim=-1) == gold) & (gold != IGNORE)
            right[rows] = is_right.sum(dim=1).cpu().numpy()
    return np.column_stack([right, labels.lengths])


def lead_in_standard_errors(before: list[Measure], after: list[Measure]) -> float:
    """Each measure counts in its own standard errors. All see the same halves, which shows how far they correlate."""
    lead = 0.0
    pooled_deviations = np.zeros(1)
    for old, new in zip(before, after, strict=True):
        gain = 0.0
        deviations = np.zeros(1)
        for seed, name in enumerate(old.statistics):
            whole, halves = on_random_halves(old.statistics[name], new.statistics[name], old.score, seed)
            gain += whole
            deviations = deviations + (halves - whole)

        standard_error = _root_mean_square(deviations)
        if standard_error == 0 and gain:  # every sentence changed by just the same
            return math.copysign(math.inf, gain)
        if standard_error:
            lead += gain / standard_error
            pooled_deviations = pooled_deviations + deviations / standard_error
    return lead / _root_mean_square(pooled_deviations) if lead else 0.0


def _root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(np.mean(values**2))
