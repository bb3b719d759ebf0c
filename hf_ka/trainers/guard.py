"""Keep a stage or refuse it. Only dev scores come in here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any


def pair_scores(scores: Mapping[str, Any]) -> dict[str, float]:
    return {pair: values["score"] for pair, values in scores["pairs"].items()}


@dataclass(frozen=True)
class Guard:
    before: Mapping[str, float]
    taught: Sequence[str]
    delta: float
    tolerance: float

    def _gain(self, after: Mapping[str, float], pairs: Sequence[str]) -> float:
        return fmean(after[pair] - self.before[pair] for pair in pairs)

    def objection(self, after: Mapping[str, float]) -> str | None:
        gain, overall = self._gain(after, self.taught), self._gain(after, list(self.before))
        if not gain > self.delta:
            return f"Dev changed by {gain:+.2f}, and must rise by more than {self.delta:g}."
        fall, pair = max((self.before[pair] - after[pair], pair) for pair in self.before)
        if fall > self.tolerance:
            return (
                f"Dev rose by {gain:.2f}, but {pair} fell by {fall:.2f}, more than the tolerance of {self.tolerance:g}."
            )
        if overall < 0:
            return f"Dev rose by {gain:.2f} on the pairs taught, but the mean over all pairs fell by {-overall:.2f}."
        return None

    def praise(self, after: Mapping[str, float]) -> str:
        return f"Dev changed by {self._gain(after, self.taught):+.2f}."

    def merit(self, after: Mapping[str, float]) -> tuple[bool, float]:
        """Orders checkpoints: one that would be kept beats any that would not."""
        return self.objection(after) is None, self._gain(after, self.taught)
