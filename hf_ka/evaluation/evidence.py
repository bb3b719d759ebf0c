"""What shows that one model is better than another, or has lost something. The guard and the verdict both ask here.

BLEU is noisy on a few hundred sentences, since one changed token sends the rest of a translation elsewhere. So it is
pooled with chrF, and a gain must show in both. A user's own metric may ask for something else, and stands alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_ka.corpus.ragged import Ragged
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.forcing import forced
from hf_ka.evaluation.significance import on_random_halves
from hf_ka.evaluation.statistics import ScoreOfSums, Statistics, mean_of_sums, score_of_sums, statistics_of
from hf_ka.metrics import TITLES, Quality

# One model on one set, by measure: "bleu" and "chrf", or else OWN_METRIC. A protected set has LIKELIHOOD too.
Evidence: TypeAlias = dict[str, Statistics]
OWN_METRIC = "score"
LIKELIHOOD = "likelihood"

SURE_LEAD = 1.96  # standard errors: the edge of a 95% interval
_LEAST_LEAD_OF_EACH = 0.5
_LEAST_GAIN = 0.1  # points of BLEU or chrF

_TEMPERATURES = (0.7, 0.8, 0.9, 1.0, 1.15, 1.3, 1.5)
# Measured on a small Marian model as it forgot: see docs/guard.md.
_BLEU_SHARE_A_NAT = 1.0  # the share of its BLEU that a model loses for each nat a token
_NOISE_A_TOKEN = 0.7  # nats
_USUAL_BLEU = 30.0
LINES_THAT_SUFFICE = 200


class Lead(NamedTuple):
    """Of one model over another, in standard errors."""

    pooled: float
    by_measure: dict[str, float]

    @property
    def weakest(self) -> str:
        return min(self.by_measure, key=self.by_measure.__getitem__)


def evidence_of(eval_set: EvalSet, hypotheses: list[str], quality: Quality) -> Evidence:
    if not isinstance(quality, str):
        return {OWN_METRIC: statistics_of(eval_set, hypotheses, quality)}
    return {metric: statistics_of(eval_set, hypotheses, metric) for metric in TITLES}


def measure_of(quality: Quality) -> str:
    """The key of the deciding metric in `Evidence`."""
    return quality if isinstance(quality, str) else OWN_METRIC


def shows_in_each_measure(lead: Lead, gain: float) -> bool:
    """`gain` is in the deciding metric."""
    if OWN_METRIC in lead.by_measure:
        return gain > 0
    return gain >= _LEAST_GAIN and lead.by_measure[lead.weakest] >= _LEAST_LEAD_OF_EACH


def lead_between(before: Sequence[Evidence], after: Sequence[Evidence]) -> Lead:
    """On several sets together. All measures see the same halves of the sentences, which shows how they correlate."""
    measures = [name for name in after[0] if name != LIKELIHOOD and all(name in old for old in before)]

    by_measure = {}
    pooled_deviations = np.zeros(1)
    for measure in measures:
        gain = 0.0
        deviations = np.zeros(1)
        for seed, (old, new) in enumerate(zip(before, after, strict=True)):
            whole, halves = on_random_halves(old[measure], new[measure], _score_of(measure), seed)
            gain += whole
            deviations = deviations + (halves - whole)

        standard_error = _root_mean_square(deviations)
        if standard_error:
            by_measure[measure] = gain / standard_error
            pooled_deviations = pooled_deviations + deviations / standard_error
        else:  # every sentence changed by just the same
            by_measure[measure] = math.copysign(1e3, gain) if gain else 0.0

    return Lead(sum(by_measure.values()) / (_root_mean_square(pooled_deviations) or 1.0), by_measure)


def losses_between(before: Evidence, after: Evidence) -> dict[str, float]:
    """How many points each measure says were lost. Those of the likelihood are in BLEU."""
    scores = {
        measure: [float(_score_of(measure)(side[measure].sum(axis=0))) for side in (before, after)]
        for measure in before.keys() & after.keys() - {LIKELIHOOD}
    }
    losses = {measure: old - new for measure, (old, new) in sorted(scores.items())}
    if LIKELIHOOD in before and LIKELIHOOD in after and "bleu" in scores:
        nats = rise_in_cross_entropy(before[LIKELIHOOD], after[LIKELIHOOD])
        losses[LIKELIHOOD] = scores["bleu"][0] * (1 - math.exp(-_BLEU_SHARE_A_NAT * nats))
    return losses


def lines_to_show_a_loss(eval_set: EvalSet, tolerance: float, quality: Quality) -> int:
    """With so many lines like this set's, the likelihood measures a loss to within `tolerance`."""
    if not isinstance(quality, str) or not tolerance:  # the likelihood says nothing in a user's own units
        return LINES_THAT_SUFFICE
    tokens = (_USUAL_BLEU * _BLEU_SHARE_A_NAT * _NOISE_A_TOKEN / tolerance) ** 2
    tokens_a_line = np.mean([len(labels) for labels in eval_set.codec.encode_targets(eval_set.references)])
    return min(math.ceil(tokens / tokens_a_line), LINES_THAT_SUFFICE)


def likelihood_of(model: PreTrainedModel, eval_set: EvalSet) -> Statistics:
    """For each sentence, the cross-entropy of its reference and its number of tokens. Zeros where it holds <unk>.

    Label smoothing flattens a model without harming its translations. So the temperature that suits it best is used.
    """
    features = eval_set.features()
    sources = Ragged.of(row["input_ids"] for row in features)
    labels = Ragged.of(row["labels"] for row in features)

    sums = np.zeros((len(features), len(_TEMPERATURES)))
    for rows, logits, gold in forced(model, sources, labels):
        for column, temperature in enumerate(_TEMPERATURES):
            losses = torch.nn.functional.cross_entropy(logits / temperature, gold, reduction="none")
            np.add.at(sums[:, column], rows, losses.cpu().numpy())

    is_spelled = np.array([not eval_set.codec.misspells(row["input_ids"], row["labels"]) for row in features])
    best = sums[is_spelled].sum(axis=0).argmin()
    return np.column_stack([sums[:, best], labels.lengths]) * is_spelled[:, None]


def rise_in_cross_entropy(before: Statistics, after: Statistics) -> float:
    """In nats a token, on the sentences that both models cut into as many tokens."""
    alike = before[:, 1] == after[:, 1]
    return float((after[alike, 0] - before[alike, 0]).sum() / max(before[alike, 1].sum(), 1))


def _score_of(measure: str) -> ScoreOfSums:
    return score_of_sums(measure) if measure in TITLES else mean_of_sums


def _root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(np.mean(values**2))
