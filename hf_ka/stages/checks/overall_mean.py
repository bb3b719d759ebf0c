"""The sets that were not taught may not lose more than the taught ones gain."""

from statistics import fmean

from hf_ka.stages.checks.protocol import Check, Evidence


class OverallMean(Check):
    def objection(self, evidence: Evidence) -> str | None:
        overall = fmean(evidence.change_on(name) for name in evidence.before)
        if overall >= 0:
            return None
        return (
            f"Dev rose by {evidence.gain:.2f} on the pairs taught, but the mean over all pairs fell by {-overall:.2f}."
        )
