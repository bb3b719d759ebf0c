"""Say before any training whether the dev sets can show a gain, and the keep sets a loss."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from transformers import PreTrainedModel

from hf_ka.errors import HfKaError
from hf_ka.evaluation.evidence import LINES_THAT_SUFFICE, Evidence, lines_to_show_a_loss
from hf_ka.evaluation.significance import critical_value
from hf_ka.metrics import Quality
from hf_ka.stages.checks.noise import LEVEL, sentences_needed
from hf_ka.stages.context import RunContext
from hf_ka.stages.inputs import Inputs
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

_GAIN_WORTH_SHOWING = 1.5  # points of BLEU or chrF
_USUAL_MODELS = 8  # that a stage picks its best from
# Two related models err on the same sentences, so their difference is steadier than either's score.
_STEADINESS = 0.6
# A student that scores next to nothing has next to no noise yet, and a user's metric has an unknown scale.
_FEWEST_SENTENCES = 200
_SAMPLE_SENTENCES = 128  # of each set, in a dry run


def check_keep_sets(inputs: Inputs, tolerance: float, quality: Quality) -> None:
    for name, keep in inputs.keep.items():
        needed = lines_to_show_a_loss(keep, tolerance, quality)
        lines = len(set(keep.sources))
        if lines < needed and len(keep.sources) < LINES_THAT_SUFFICE:
            raise HfKaError(
                f"The keep set {name} has {lines} lines, too few to show a loss of {tolerance:g} points, "
                f"so a model that forgets could pass. Give {needed} lines or more."
            )


def warn_if_too_small(context: RunContext, pairs: Collection[str], unscored: PreTrainedModel | None = None) -> None:
    """`pairs` are those that the run teaches. A dry run has no scores, and gives its student as `unscored`."""
    taught = [name for pair in pairs for name in context.inputs.dev_of(pair)]
    sentences = sum(len(context.inputs.dev[name].sources) for name in taught)
    needed = _FEWEST_SENTENCES
    if isinstance(context.scorer.quality, str):
        margin = critical_value(_USUAL_MODELS, LEVEL) * _STEADINESS * score_error(context, taught, unscored)
        needed = max(needed, sentences_needed(sentences, margin / _GAIN_WORTH_SHOWING))

    if sentences < needed:
        logger.warning(
            "Dev has %d sentences, too few to tell a modest gain from noise: that takes about %d. "
            "That stops no run, but only a large gain can be kept.",
            sentences,
            needed,
        )


def _stored(context: RunContext, taught: Sequence[str]) -> dict[str, Evidence]:
    statistics = context.statistics_after(context.run.history.best)
    assert statistics is not None  # the best student is never gone
    return {name: statistics["dev", name] for name in taught}


def _of_samples(context: RunContext, taught: Sequence[str], model: PreTrainedModel) -> dict[str, Evidence]:
    samples = {name: context.inputs.dev[name].sample(_SAMPLE_SENTENCES, seed=0) for name in taught}
    outputs = context.scorer.evaluate(model, samples).hypotheses
    return {name: context.scorer.evidence(sample, outputs[name]) for name, sample in samples.items()}


def score_error(context: RunContext, taught: Sequence[str], unscored: PreTrainedModel | None = None) -> float:
    """The standard error of the student's own mean score, which is its lead over a system that scores nothing."""
    statistics = _stored(context, taught) if unscored is None else _of_samples(context, taught, unscored)

    variance = 0.0
    for name, own in statistics.items():
        sentences = len(context.inputs.dev[name].sources)
        share_scored = 1.0 if unscored is None else min(_SAMPLE_SENTENCES / sentences, 1.0)  # the whole is steadier
        nothing = {measure: np.zeros_like(rows) for measure, rows in own.items()}
        variance += share_scored * context.scorer.difference(nothing, own).standard_error ** 2
    return math.sqrt(variance) / len(statistics)
