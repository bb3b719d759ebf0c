"""No single dev set may fall by more than `tolerance`."""

from hf_ka.stages.checks.protocol import Check, Evidence


class EachSet(Check):
    def objection(self, evidence: Evidence) -> str | None:
        tolerance = evidence.settings.tolerance
        fall, name = max((-evidence.change_on(name), name) for name in evidence.before)
        if fall <= tolerance:
            return None
        return (
            f"Dev rose by {evidence.gain:.2f}, but {name} fell by {fall:.2f}, more than the tolerance of {tolerance:g}."
        )
