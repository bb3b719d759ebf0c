"""The suite's rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Start:
    """A student with its text. All rows that have it share its adaptation."""

    student: str
    corpus: str
    split: str = "train"
    train_pairs: int | None = None  # a sample
    dev_pairs: int | None = None

    @property
    def is_from_hub(self) -> bool:
        return "/" in self.student


@dataclass(frozen=True)
class Controls:
    """Rows with the same controls share them."""

    steps: int  # at least those of the plain command
    rate: float  # of self-training: the plain command's, which for a Hub student is relative
    english: int = 0  # unlabelled sentences for self-training. Without them it gets spliced ones


@dataclass(frozen=True)
class Row:
    title: str
    start: Start
    controls: Controls
    teachers: tuple[str, ...] = ()
    english: int = 0
    german: int = 0
    continues: str | None = None  # a row whose teachers are this one's first

    @property
    def seeds(self) -> tuple[int, ...]:
        return (1,) if self.start.is_from_hub else (1, 2, 3)

    @property
    def methods(self) -> tuple[str, ...]:
        return ("plain", "ckd", *CONTROLS) if self.teachers else ("plain", *CONTROLS)


CONTROLS = ("fine-tuning", "self-training")

_CAPTIONS = Start("captions-student", "captions", "student-train")
_SOFTWARE = Start("small-software-student", "short-software")
_SMALL_CAPTIONS = Start("small-captions-student", "short-captions")
_FLAN = Start("google/flan-t5-small", "talks", train_pairs=400, dev_pairs=200)
_T5 = Start("google-t5/t5-small", "captions", "student-train", train_pairs=1000, dev_pairs=400)

_ONE_STAGE = Controls(steps=760, rate=4e-3)
_AMONG_EQUALS = Controls(steps=760, rate=2e-3)
_LONG_STAGE = Controls(steps=1800, rate=4e-3, english=40000)
_FOUR_STAGES = Controls(steps=3040, rate=2e-3)

ROWS = {
    "equal": Row("captions-student, an equal", _CAPTIONS, _AMONG_EQUALS, ("equal-1",)),
    "teacher": Row("captions-student, captions-teacher", _CAPTIONS, _ONE_STAGE, ("captions-teacher",)),
    "unlabelled": Row(
        "The same, and 40,000 English sentences", _CAPTIONS, _LONG_STAGE, ("captions-teacher",), english=40000
    ),
    "software": Row("The software student, a stronger one", _SOFTWARE, Controls(870, 4e-3), ("small-software-strong",)),
    "talks": Row("flan-t5-small, t5-small, 400 talks pairs", _FLAN, Controls(350, 3e-3), ("google-t5/t5-small",)),
    "foreign": Row(
        "t5-small, captions-teacher, 1,000 pairs and 2,000 English sentences",
        _T5,
        Controls(550, 3e-3, english=2000),
        ("captions-teacher",),
        english=2000,
    ),
    "leading": Row(
        "The small captions student, captions-teacher", _SMALL_CAPTIONS, Controls(400, 4e-3), ("captions-teacher",)
    ),
    "german": Row("captions-student, 17,000 German sentences", _CAPTIONS, _LONG_STAGE, german=17000),
    "equals": Row(
        "captions-student, four equals in a row",
        _CAPTIONS,
        _FOUR_STAGES,
        ("equal-1", "equal-2", "equal-3", "equal-4"),
        continues="equal",
    ),
}
