"""The guard: it puts a stage's candidates through the checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hf_ka.stages.checks.protocol import Evidence, GuardSettings, Noise
from hf_ka.stages.checks.table import CHECKS


class Standing(NamedTuple):
    """Orders checkpoints and candidates: one that would be kept beats any that would not."""

    passes: bool
    gain: float


@dataclass(frozen=True)
class Guard:
    """`Evidence` explains the fields."""

    before: Mapping[str, float]
    taught: Sequence[str]
    settings: GuardSettings
    protected: Mapping[str, float] = field(default_factory=dict)

    def evidence(self, after: Mapping[str, float], noise: Noise | None = None) -> Evidence:
        return Evidence(self.before, after, self.taught, self.protected, self.settings, noise)

    def objection(self, after: Mapping[str, float], noise: Noise | None = None) -> str | None:
        evidence = self.evidence(after, noise)
        for check in CHECKS:
            objection = check.objection(evidence)
            if objection is not None:
                return objection
        return None

    def gain(self, after: Mapping[str, float]) -> float:
        return self.evidence(after).gain

    def merit(self, after: Mapping[str, float]) -> Standing:
        return Standing(self.objection(after) is None, self.gain(after))
