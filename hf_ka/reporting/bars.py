"""The bars of the report: a score before and after, and where to draw its interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from hf_ka.history.verdict import interval

_HALF_WIDTH = 47  # per cent of the bar, which leaves room for a dot at either end


@dataclass(frozen=True)
class Bar:
    """Two models on one set."""

    title: str
    remark: str
    before: float
    after: float
    low: float | None = None  # the 95% interval of the difference
    high: float | None = None
    outcome: str = ""  # the value of an `Outcome`, if there is one

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def interval(self) -> str:
        return interval(self.low, self.high)


@dataclass(frozen=True)
class Scale:
    """An axis with zero in its middle. Bars that share one can be compared by eye."""

    reach: float

    @classmethod
    def to_fit(cls, changes: Iterable[Bar]) -> "Scale":
        values = [value for change in changes for value in (change.low, change.high, change.difference)]
        sizes = [abs(value) for value in values if value and math.isfinite(value)]
        return cls(max(sizes, default=1.0))

    def percent(self, value: float) -> float:
        """How far from the left `value` lies. An unbounded interval ends at the edge."""
        share = max(-1.0, min(1.0, value / self.reach))
        return round(50 + _HALF_WIDTH * share, 1)
