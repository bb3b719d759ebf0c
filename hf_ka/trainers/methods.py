"""The methods of the KA paper and their variants, as rows. No torch here: `--help` reads them."""

from enum import StrEnum
from typing import NamedTuple


class Hold(StrEnum):
    """How a method keeps what the student knew."""

    STORE = "store"  # the distribution store
    FISHER = "fisher"  # EWC's penalty


class Method(NamedTuple):
    teacher: bool = True  # learns from the teacher at all
    detector: str = "trivial"  # a key of DETECTORS
    hold: Hold | None = None
    learn_from: str = "teacher"  # a key of SOURCES
    averages: bool = False  # several models count by their mean, not by the best at each token
    corrects_bias: bool = False


METHODS = {
    "ckd": Method(detector="token-ce", hold=Hold.STORE),
    "kd": Method(),
    "ewc": Method(hold=Hold.FISHER),
    "cl-nmt": Method(hold=Hold.STORE, corrects_bias=True),
    "ensemble": Method(learn_from="teachers", averages=True),
    "finetune": Method(teacher=False),
}
AUTO = "auto"

# The measure and the rule of `hf_ka.losses.detectors.Detector`. From `trivial` on, the rows of Table 23.
DETECTORS = {
    "token-ce": ("token", "+-"),
    "token-entropy": ("entropy", "+-"),
    "sentence-ce": ("sentence", "+-"),
    "trivial": ("token", "++"),
    "hard-label": ("token", "00 00 00 ++"),
    "hard-label-contrastive": ("token", "00 00 -- ++"),
    "ce-in-ties": ("token", "+0 +0 00 ++"),
    "ce-in-ties-contrastive": ("token", "+- +- -- ++"),
    "hybrid-1": ("token", "+- +0 -- ++"),
    "hybrid-2": ("token", "+0 +- -- ++"),
    "hybrid-3": ("token", "0- +- -- ++"),
}
DIVERGENCES = ("kl", "inverse-kl")
NEGATIVES = ("teacher", "uniform", "normal", "shuffled", "shuffled-attached")

_NONE = slice(0)
_LAST = slice(-1, None)
_ALL = slice(None)


class Models(NamedTuple):
    """Slices of the run's teachers and of its kept students, each oldest first, up to the stage's own."""

    teachers: slice = _NONE
    students: slice = _NONE


# Whose distributions a term of the loss reads: Tables 16 and 17.
SOURCES = {
    "teacher": Models(teachers=_LAST),
    "previous-teacher": Models(teachers=slice(-2, -1)),
    "last-two-teachers": Models(teachers=slice(-2, None)),
    "teachers": Models(teachers=_ALL),
    "student": Models(students=_LAST),
    "students": Models(students=_ALL),
    "teacher-and-students": Models(teachers=_LAST, students=_ALL),
    "all": Models(teachers=_ALL, students=_ALL),
}
