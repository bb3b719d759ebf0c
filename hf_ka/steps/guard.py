"""The guard: what a candidate must pass to replace the student. No test score comes in here.

1. The mean of the taught dev sets rises by more than `delta`.
2. No protected set has lost more than `tolerance`, by any measure.
3. On made-up sources the model has not collapsed, or begun to loop in its other pairs.
4. No dev set falls by more than `tolerance`, and the mean of all does not fall.
5. The rise shows in both BLEU and chrF, and is beyond noise. The likelihood may confirm one that is borderline.

A new rule is a function that gives one plain sentence and what to try, or None, and a row in `RULES`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from hf_ka.evaluation.evidence import SURE_LEAD, Lead, shows_in_each_measure
from hf_ka.evaluation.significance import critical_value
from hf_ka.metrics import metric_title

LEVEL = 0.01  # the chance that a stage which changes nothing is kept, in theory. docs/results.md has the practice
_CONFIRMING_LIKELIHOOD = 0.1  # nats a token. More training on known text can give half of that

# Below this share of its old tokens, models had lost several points on their old text.
_LEAST_AGREEMENT = 0.55
_MOST_ADDED_LOOPS = 0.1  # as a share of the sources. docs/rounds.md says how both bars were set
_MOST_FURTHER_FALL = 0.05  # for a student that is near or past either bar already


class Loss(NamedTuple):
    """On a protected set."""

    points: float
    title: str  # such as "keep en-de"
    measure: str = ""  # where it is not the deciding metric


class Noise(NamedTuple):
    """How far a gain on the taught sets can be trusted."""

    lead: Lead
    sentences: int
    models: int  # that the stage scored on those sentences, and picked its best from
    likelihood_gain: float = 0.0  # in nats a token of their references. It is measured only for a borderline lead

    @property
    def is_borderline(self) -> bool:
        """Enough for one model alone, as in the verdict, but not for the best of several."""
        return SURE_LEAD < self.lead.pooled <= critical_value(self.models, LEVEL)


@dataclass(frozen=True)
class Case:
    """A candidate beside the student. A checkpoint is ranked by dev alone, and so has no `losses` and no `noise`."""

    changes: Mapping[str, float]  # on each dev set, in the deciding metric
    taught: Sequence[str]  # the dev sets that this stage is meant to raise
    delta: float
    tolerance: float
    losses: Sequence[Loss] = ()
    noise: Noise | None = None
    agreement: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # the student's and its own, by pair
    added_loops: tuple[float, float] = (0.0, 0.0)  # the student's and its own, in the pairs that are not trained

    @property
    def gain(self) -> float:
        return fmean(self.changes[name] for name in self.taught)

    @property
    def collapsed_pairs(self) -> list[str]:
        return [
            pair
            for pair, (before, after) in self.agreement.items()
            if after < min(_LEAST_AGREEMENT, before - _MOST_FURTHER_FALL)
        ]

    @property
    def has_begun_to_loop(self) -> bool:
        before, after = self.added_loops
        return after > max(_MOST_ADDED_LOOPS, before + _MOST_FURTHER_FALL)


def _dev_must_rise(case: Case) -> str | None:
    if case.gain > case.delta:
        return None
    if case.gain > 0:
        return (
            f"The model gained only {case.gain:.2f} on dev, and you asked for more than {case.delta:g}. Lower --delta."
        )
    return "The model got no better on dev. Try text that is new to it, or a stronger teacher."


def _nothing_may_be_forgotten(case: Case) -> str | None:
    # A loss in the deciding metric is the easiest to understand, so it is named first.
    past = sorted((loss for loss in case.losses if loss.points > case.tolerance), key=lambda loss: loss.measure)
    if not past:
        return None
    points, title, measure = past[0]
    by_measure = f" by {metric_title(measure)}" if measure else ""
    return (
        f"The model forgot: {title} is {points:.2f} below its earlier score{by_measure}, and {case.tolerance:g} is "
        "allowed. Give text like that set as --replay, or a lower --learning-rate."
    )


def _model_must_not_collapse(case: Case) -> str | None:
    advice = "Try a lower --learning-rate, or --allow-forgetting if you want a specialist."
    if case.collapsed_pairs:
        return f"The model has lost much of what it knew of {case.collapsed_pairs[0]}. {advice}"
    if case.has_begun_to_loop:
        return f"The model has begun to repeat itself in its other language pairs. {advice}"
    return None


def _no_dev_set_may_fall(case: Case) -> str | None:
    change, name = min((change, name) for name, change in case.changes.items())
    advice = f"Give more text like {name}, as --train or --replay."
    if -change > case.tolerance:
        return f"Dev {name} fell by {-change:.2f}, and {case.tolerance:g} is allowed. {advice}"
    if fmean(case.changes.values()) < 0:
        return f"The other dev sets lost more than the taught ones gained. {advice}"
    return None


def _gain_must_be_beyond_noise(case: Case) -> str | None:
    if case.noise is None:
        return None
    lead, sentences, models, likelihood_gain = case.noise
    doubt = f"The gain of {case.gain:.2f} on dev may be noise"
    if not shows_in_each_measure(lead, case.gain):
        return f"{doubt}, since in {metric_title(lead.weakest)} it is too small to see. Try more text to learn from."

    by_chance = critical_value(models, LEVEL)
    if lead.pooled > by_chance:
        return None
    # The likelihood had no say in picking the candidate, so a lucky pick does not raise it.
    if case.noise.is_borderline and likelihood_gain >= _CONFIRMING_LIKELIHOOD:
        return None
    if lead.pooled < 1:  # too faint to say what more sentences would show
        return f"{doubt}. Try more text to learn from."
    needed = sentences_needed(sentences, by_chance / lead.pooled)
    return f"{doubt}. Try a dev set of about {needed:,} sentences instead of {sentences:,}, or more text to learn from."


RULES: list[Callable[[Case], str | None]] = [
    _dev_must_rise,
    _nothing_may_be_forgotten,
    _model_must_not_collapse,
    _no_dev_set_may_fall,
    _gain_must_be_beyond_noise,
]


def objection_to(case: Case) -> str | None:
    """The first rule that the candidate breaks. None if it may replace the student."""
    return next(filter(None, (rule(case) for rule in RULES)), None)


def sentences_needed(sentences: int, shortfall: float) -> int:
    """To make a lead `shortfall` times as many standard errors, which shrink with the square root. To two digits."""
    return int(float(f"{sentences * shortfall**2:.2g}"))
