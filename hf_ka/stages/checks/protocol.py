"""What an acceptance check must provide, and what it is given. No test score comes in here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol


@dataclass(frozen=True)
class GuardSettings:
    enabled: bool  # if not, every trained stage is kept, and the checks only order its checkpoints
    delta: float  # what dev must gain
    tolerance: float  # the most that any one set may lose


@dataclass(frozen=True)
class Evidence:
    """A candidate beside the student that it would replace. Scores are Q, by the name of the dev set."""

    before: Mapping[str, float]
    after: Mapping[str, float]
    taught: Sequence[str]  # the sets that this stage is meant to raise
    settings: GuardSettings

    def change_on(self, name: str) -> float:
        return self.after[name] - self.before[name]

    @property
    def gain(self) -> float:
        """The mean change on the taught sets."""
        return fmean(self.change_on(name) for name in self.taught)


class Check(Protocol):
    def objection(self, evidence: Evidence) -> str | None:
        """Why the candidate may not replace the student, as a sentence for the user; None if it may."""
