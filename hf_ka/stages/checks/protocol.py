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
class Noise:
    """How far a gain on the taught sets can be trusted."""

    lead: float  # over the student, in standard errors
    sentences: int
    models: int  # that the stage scored on those sentences, and picked its best from
    score_error: float = 0.0  # the standard error of the student's own score
    unmoved: str | None = None  # a measure of the translations that does not show the gain


@dataclass(frozen=True)
class Evidence:
    """A candidate beside the student that it would replace. Scores are Q, by the name of the set.

    A checkpoint is scored on dev alone, so its evidence has no keep sets and no `noise`.
    """

    before: Mapping[str, float]  # the student's, on each dev set
    after: Mapping[str, float]  # the candidate's, and on each keep set too, under a name such as "keep en-de"
    taught: Sequence[str]  # the dev sets that this stage is meant to raise
    protected: Mapping[str, float]  # those of the model as it came, on the keep sets and on pairs that are not trained
    settings: GuardSettings
    noise: Noise | None = None

    def change_on(self, name: str) -> float:
        return self.after[name] - self.before[name]

    @property
    def gain(self) -> float:
        """The mean change on the taught sets."""
        return fmean(self.change_on(name) for name in self.taught)

    @property
    def losses(self) -> dict[str, float]:
        """How far each protected set is below the model as it came."""
        return {name: score - self.after[name] for name, score in self.protected.items() if name in self.after}


class Check(Protocol):
    def objection(self, evidence: Evidence) -> str | None:
        """Why the candidate may not replace the student, as a sentence for the user; None if it may."""
