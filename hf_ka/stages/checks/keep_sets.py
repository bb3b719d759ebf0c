"""No protected set may be more than `tolerance` below the model as it came, so that small losses cannot add up."""

from hf_ka.stages.checks.protocol import Check, Evidence


class KeepSets(Check):
    def objection(self, evidence: Evidence) -> str | None:
        tolerance = evidence.settings.tolerance
        loss, name = max(((loss, name) for name, loss in evidence.losses.items()), default=(0.0, ""))
        if loss <= tolerance:
            return None
        return (
            f"Dev rose by {evidence.gain:.2f}, but {name} is {loss:.2f} below the model as it came, "
            f"more than the tolerance of {tolerance:g}."
        )
