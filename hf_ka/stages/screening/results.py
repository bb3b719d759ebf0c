"""What screening says of each teacher."""

from dataclasses import dataclass, field

import numpy as np

from hf_ka.history.records import ScreeningRecord, TeacherVerdict
from hf_ka.terminal import format_table, printable


@dataclass(frozen=True)
class Screening:
    teacher: str
    verdict: TeacherVerdict
    reason: str
    pairs: list[str] = field(default_factory=list)  # that it can teach
    score: float | None = None  # Q on the dev sample
    student_score: float | None = None
    transfer: str | None = None
    coverage: float | None = None
    beneficial: float | None = None  # share of the covered tokens; without logits, of the sentences
    weight: float | None = None  # its share of the mixture with the student that best predicts dev
    mixture_gain: float | None = None  # over the student alone, in nats a token
    log_ratios: np.ndarray | None = field(default=None, repr=False, compare=False)  # to which that was fitted

    @property
    def usable(self) -> bool:
        return self.verdict in (TeacherVerdict.USEFUL, TeacherVerdict.WEAK)

    @property
    def promise(self) -> tuple[bool, float]:
        """Orders teachers: the usable ones first, and then by their lead."""
        return self.usable, (self.score or 0) - (self.student_score or 0)

    def to_dict(self) -> ScreeningRecord:
        return ScreeningRecord(
            teacher=self.teacher,
            verdict=self.verdict.value,
            reason=self.reason,
            pairs=list(self.pairs),
            score=self.score,
            student_score=self.student_score,
            transfer=self.transfer,
            coverage=self.coverage,
            beneficial=self.beneficial,
            weight=self.weight,
            mixture_gain=self.mixture_gain,
        )


class Screenings(list[Screening]):
    """The most promising first. It prints as a table."""

    metric = "bleu"

    def __str__(self) -> str:
        rows = [["Teacher", self.metric, "Student", "Coverage", "Beneficial", "Weight", "Transfer", "Verdict"]]
        for one in self:
            scores = [_cell(one.score, ".2f"), _cell(one.student_score, ".2f")]
            shares = [_cell(one.coverage, ".0%"), _cell(one.beneficial, ".0%"), _cell(one.weight, ".2f")]
            rows.append([one.teacher, *scores, *shares, one.transfer or "-", one.verdict])

        reasons = [printable(f"{one.teacher}: {one.reason}") for one in self]
        return "\n".join([format_table(rows, right=(1, 2, 3, 4, 5)), "", *reasons])

    __repr__ = __str__


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
