"""Dev must rise by more than `delta`."""

from hf_ka.stages.checks.protocol import Check, Evidence


class DevGain(Check):
    def objection(self, evidence: Evidence) -> str | None:
        delta = evidence.settings.delta
        if evidence.gain > delta:
            return None
        return f"Dev changed by {evidence.gain:+.2f}, and must rise by more than {delta:g}."
