"""The acceptance checks. A candidate must pass them all, and the first objection is the one reported."""

from hf_ka.stages.checks.dev_gain import DevGain
from hf_ka.stages.checks.each_set import EachSet
from hf_ka.stages.checks.keep_sets import KeepSets
from hf_ka.stages.checks.noise import BeyondNoise
from hf_ka.stages.checks.overall_mean import OverallMean
from hf_ka.stages.checks.protocol import Check

CHECKS: list[Check] = [
    DevGain(),
    KeepSets(),
    EachSet(),
    OverallMean(),
    BeyondNoise(),
]
