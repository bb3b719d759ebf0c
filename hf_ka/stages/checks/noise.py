"""A candidate must lead the student by more than the best of the stage's models would by chance."""

from hf_ka.evaluation.evidence import SURE_LEAD
from hf_ka.evaluation.significance import critical_value
from hf_ka.stages.checks.protocol import Check, Evidence

LEVEL = 0.1  # at most the chance that a stage which changes nothing is kept

# Blending alone smooths a model a little, and a stage that has learned nothing can show that. So a gain that is small
# beside the standard error of the student's own score must be surer.
_SMALL_GAIN = 0.75
_LEVEL_OF_SMALL_GAINS = 0.025


class BeyondNoise(Check):
    def objection(self, evidence: Evidence) -> str | None:
        noise = evidence.noise
        if noise is None:
            return None

        if noise.unmoved:
            return f"Dev rose by {evidence.gain:.2f}, which may be noise: {noise.unmoved} shows no gain."

        is_small = evidence.gain < _SMALL_GAIN * noise.score_error
        by_chance = max(critical_value(noise.models, _LEVEL_OF_SMALL_GAINS if is_small else LEVEL), SURE_LEAD)
        if noise.lead > by_chance:
            return None

        objection = (
            f"Dev rose by {evidence.gain:.2f}, which may be noise: the lead is {noise.lead:.1f} standard errors, and "
            f"the best of {noise.models} models can reach {by_chance:.1f} by chance."
        )
        if noise.lead < 1:  # too faint to say what more sentences would show
            return objection
        needed = sentences_needed(noise.sentences, by_chance / noise.lead)
        return f"{objection} To show such a gain, dev would need about {needed:,} sentences, not {noise.sentences:,}."


def sentences_needed(sentences: int, shortfall: float) -> int:
    """To make a lead `shortfall` times as many standard errors, which shrink with the square root. To two digits."""
    return int(float(f"{sentences * shortfall**2:.2g}"))
