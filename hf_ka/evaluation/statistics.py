"""What each sentence adds to a score. From these numbers any part of a set can be scored, and they hold no text."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hf_ka.errors import HfKaError
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.metrics import Quality, SentenceMetric, UsersMetric, counted, quality_name, users_score

Statistics: TypeAlias = np.ndarray  # a row for each sentence; the sum of any rows gives their score
ScoreOfSums: TypeAlias = Callable[[np.ndarray], np.ndarray]  # the last axis holds the sums

# A user's function scores only whole corpora. It is called once on each of this many parts, which stand for sentences.
_PARTS = 32


def statistics_of(eval_set: EvalSet, hypotheses: list[str], quality: Quality) -> Statistics:
    if isinstance(quality, str):
        texts = tuple(hypotheses), tuple(eval_set.references)
        return counted(quality_name(quality), eval_set.direction.target_lang, *texts).counts

    if isinstance(quality, SentenceMetric):
        scores = quality.sentence_scores(hypotheses, eval_set.references, eval_set.sources)
        return np.column_stack([scores, np.ones(len(scores))])

    parts = [slice(first, None, _PARTS) for first in range(min(_PARTS, len(hypotheses)))]
    return np.array([_row_of_part(quality, eval_set, hypotheses, part) for part in parts])


def _row_of_part(metric: UsersMetric, eval_set: EvalSet, hypotheses: list[str], part: slice) -> tuple[float, float]:
    """Its score, and 1. A part on which it fails, such as one without the terms that it counts, has no say."""
    try:
        return users_score(metric, hypotheses[part], eval_set.references[part], eval_set.sources[part]), 1.0
    except (ArithmeticError, ValueError, HfKaError):
        return 0.0, 0.0


def score_of_sums(quality: Quality) -> ScoreOfSums:
    """The function that scores summed rows of `statistics_of`.

    BLEU and chrF are sacreBLEU's, for thousands of sums at once: one by one they would take longer than a short stage.
    """
    if not isinstance(quality, str):
        return mean_of_sums
    return _chrf_of_sums if quality_name(quality) == "chrf" else _bleu_of_sums


def mean_of_sums(sums: np.ndarray) -> np.ndarray:
    return _ratio(sums[..., 0], sums[..., 1])


def _bleu_of_sums(sums: np.ndarray) -> np.ndarray:
    length, reference_length = sums[..., 0], sums[..., 1]
    matches, ngrams = sums[..., 2:6], sums[..., 6:]

    # Each order without a match counts half as much as the last such order.
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    precision = np.prod(_ratio(smoothed, ngrams), axis=-1) ** (1 / 4)
    brevity_penalty = np.exp(np.minimum(1 - _ratio(reference_length, length), 0))
    return np.where(matches.any(axis=-1), 100 * brevity_penalty * precision, 0.0)


def _chrf_of_sums(sums: np.ndarray) -> np.ndarray:
    ngrams, reference_ngrams, matches = sums[..., 0::3], sums[..., 1::3], sums[..., 2::3]
    orders = np.count_nonzero((ngrams > 0) & (reference_ngrams > 0), axis=-1)

    precision = _ratio(_ratio(matches, ngrams).sum(axis=-1), orders)
    recall = _ratio(_ratio(matches, reference_ngrams).sum(axis=-1), orders)
    return 100 * _ratio(5 * precision * recall, 4 * precision + recall)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """0 where the denominator is."""
    return np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator != 0)
