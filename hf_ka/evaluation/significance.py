"""Whether one system's lead over another is more than chance.

Both are scored on many random halves of the sentences. The middle 95% of those differences is a confidence interval
(Hartigan 1969), and the share that falls on the other side of zero gives the two-sided p. For a score that is a mean
over sentences this is exactly approximate randomisation, whose swapped sentences are the halves.
"""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from hf_ka.evaluation.statistics import ScoreOfSums, Statistics
from hf_ka.history.records import Difference

LEVEL = 0.05
_HALVES = 1999  # so that LEVEL / 2 is a whole number of them, counted with the set itself
_BLOCK_ROWS = 256


def on_random_halves(
    before: Statistics, after: Statistics, score: ScoreOfSums, seed: int = 0
) -> tuple[float, np.ndarray]:
    """How much higher `after` scores on all the sentences, and on each half. Memory does not grow with them."""
    random = np.random.default_rng(seed)
    sums_before = np.zeros((_HALVES, before.shape[1]))
    sums_after = np.zeros_like(sums_before)
    for start in range(0, len(before), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        in_half = random.integers(0, 2, (_HALVES, len(before[block]))).astype(float)
        sums_before += in_half @ before[block]
        sums_after += in_half @ after[block]

    on_all = float(score(after.sum(axis=0)) - score(before.sum(axis=0)))
    return on_all, score(sums_after) - score(sums_before)


def difference_between(before: Statistics, after: Statistics, score: ScoreOfSums) -> Difference:
    value, on_halves = on_random_halves(before, after, score)
    on_halves.sort()

    other_side = min(np.count_nonzero(on_halves <= 0), np.count_nonzero(on_halves >= 0))
    p = min(2 * (int(other_side) + 1) / (_HALVES + 1), 1.0)
    tail = round(LEVEL / 2 * (_HALVES + 1))
    return Difference(difference=value, p=p, low=float(on_halves[tail - 1]), high=float(on_halves[-tail]))


def standard_error_of(statistics: Statistics, score: ScoreOfSums) -> float:
    """Of one system's score: of its lead over a system that scores nothing."""
    value, on_halves = on_random_halves(np.zeros_like(statistics), statistics, score)
    return math.sqrt(np.mean((on_halves - value) ** 2))


@cache
def critical_value(models: int, level: float) -> float:
    """The lead, in standard errors, that the best of so many models reaches by chance with probability `level`.

    All are compared with one baseline, whose own luck they share. That is Dunnett's one-sided test.
    """
    normal = NormalDist()
    baseline_luck = [normal.inv_cdf((step + 0.5) / 1000) for step in range(1000)]

    low, high = 0.0, 8.0
    while high - low > 1e-3:
        lead = (low + high) / 2
        none_reaches_it = np.mean([normal.cdf(math.sqrt(2) * lead + luck) ** models for luck in baseline_luck])
        if 1 - none_reaches_it > level:
            low = lead
        else:
            high = lead
    return high
