"""Say before any training whether the dev sets are large enough to show a gain."""

import logging
import math
from collections.abc import Collection

import numpy as np

from hf_ka.evaluation.significance import critical_value
from hf_ka.stages.checks.noise import LEVEL, sentences_needed
from hf_ka.stages.context import RunContext

logger = logging.getLogger(__name__)

_GAIN_WORTH_SHOWING = 1.5  # points of BLEU or chrF
_USUAL_MODELS = 8  # that a stage picks its best from
# Two related models err on the same sentences, so their difference is steadier than either's score.
_STEADINESS = 0.6
# A student that scores next to nothing has next to no noise yet, and a user's metric has an unknown scale.
_FEWEST_SENTENCES = 200


def warn_if_too_small(context: RunContext, pairs: Collection[str]) -> None:
    """`pairs` are those that the run teaches."""
    taught = [name for pair in pairs for name in context.inputs.dev_of(pair)]
    sentences = sum(len(context.inputs.dev[name].sources) for name in taught)
    needed = _FEWEST_SENTENCES
    if isinstance(context.scorer.quality, str):
        margin = critical_value(_USUAL_MODELS, LEVEL) * _STEADINESS * _standard_error(context, taught)
        needed = max(needed, sentences_needed(sentences, margin / _GAIN_WORTH_SHOWING))

    if sentences < needed:
        logger.warning(
            "Dev has %d sentences, too few to tell a modest gain from noise: that takes about %d. "
            "The run goes on, but only a large gain can be kept.",
            sentences,
            needed,
        )


def _standard_error(context: RunContext, taught: list[str]) -> float:
    """Of the student's own mean score, which is its lead over a system that scores nothing."""
    statistics = context.statistics_after(context.run.history.best)
    assert statistics is not None  # the best student is never gone

    variance = 0.0
    for name in taught:
        own = statistics["dev", name]
        variance += context.scorer.difference(np.zeros_like(own), own).standard_error ** 2
    return math.sqrt(variance) / len(taught)
