"""The guard: it puts a stage's candidates through the checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hf_ka.stages.checks.protocol import Evidence, GuardSettings
from hf_ka.stages.checks.table import CHECKS


class Standing(NamedTuple):
    """Orders checkpoints and candidates: one that would be kept beats any that would not."""

    passes: bool
    gain: float


@dataclass(frozen=True)
class Guard:
    before: Mapping[str, float]  # the student's score on each dev set
    taught: Sequence[str]
    settings: GuardSettings

    def objection(self, after: Mapping[str, float]) -> str | None:
        evidence = self._evidence(after)
        for check in CHECKS:
            objection = check.objection(evidence)
            if objection is not None:
                return objection
        return None

    def gain(self, after: Mapping[str, float]) -> float:
        return self._evidence(after).gain

    def merit(self, after: Mapping[str, float]) -> Standing:
        return Standing(self.objection(after) is None, self.gain(after))

    def _evidence(self, after: Mapping[str, float]) -> Evidence:
        return Evidence(self.before, after, self.taught, self.settings)
