"""One stage of a run: what was tried, how it scored, and whether it was kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import cast

from hf_ka.files import JsonObject
from hf_ka.history.records import Comparison, Credit, LogEntry, ScreeningRecord, SetChange, StageSettings, TeacherRecord
from hf_ka.history.scores import ControlScores, Scores


class StageKind(StrEnum):
    INITIAL = "initial"  # the model as it came
    ADAPT = "adapt"
    TEACHER = "teacher"
    SURGERY = "surgery"
    EXTEND = "extend"
    PRUNE = "prune"  # a smaller vocabulary
    DISTIL = "distil"  # a shallower decoder
    ROLLBACK = "rollback"
    RESTORE = "restore"  # the beams that an earlier release had dropped


class Status(StrEnum):
    KEPT = "kept"
    REFUSED = "refused"  # after training
    SKIPPED = "skipped"  # not trained
    FAILED = "failed"
    REFERENCE = "reference"  # the model before a surgery, or as a later round begins: scored, and not stored
    UNDONE = "undone"  # it was kept, and then rolled back
    DONE = "done"  # a rollback, which has no model of its own


SPLITS = ("dev", "keep", "test")
_LABELS = {
    StageKind.INITIAL: "student",
    StageKind.ADAPT: "adaptation",
    StageKind.EXTEND: "training",
    StageKind.PRUNE: "vocabulary",
}


@dataclass
class Stage:
    """`dev`, `keep` and `test` are the candidate's scores, kept or not; None without training or without such a set."""

    index: int
    kind: StageKind
    status: Status
    reason: str = ""
    teacher: TeacherRecord | None = None
    screening: ScreeningRecord | None = None
    settings: StageSettings = field(default_factory=StageSettings)
    dev: Scores | None = None
    test: Scores | None = None
    weights: str | None = None  # a hash of the student after a kept stage
    steps: int = 0
    seconds: float = 0.0
    log: list[LogEntry] = field(default_factory=list)
    control: ControlScores | None = None
    # On test: by rival (the previous student, the adapted one, the control), then by set.
    comparisons: dict[str, dict[str, Comparison]] = field(default_factory=dict)
    keep: Scores | None = None
    # Of a kept stage. They follow from its weights, and are added to a stage that was stored without them.
    changes: list[SetChange] = field(default_factory=list, compare=False)
    credits: list[Credit] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # a checksum of each file of its student
    round: int = 1
    scored_on: str | None = None  # a hash of the sets and the search. Scores compare only where it is the same
    restores: int | None = None  # the stage that a rollback went back to

    @property
    def kept(self) -> bool:
        return self.status == Status.KEPT

    @property
    def is_trained(self) -> bool:
        return self.kind in (StageKind.ADAPT, StageKind.TEACHER, StageKind.EXTEND, StageKind.DISTIL)

    @property
    def shrinks(self) -> bool:
        return self.kind in (StageKind.PRUNE, StageKind.DISTIL)

    @property
    def label(self) -> str:
        if self.teacher:
            return self.teacher["name"]
        if "layers" in self.settings:
            return f"{len(self.settings['layers'])}-layer decoder"
        return _LABELS.get(self.kind, str(self.kind))

    @property
    def taught_by(self) -> TeacherRecord | None:
        """The other model whose output the stage learned from: its teacher, or the one that back-translated."""
        return self.teacher or self.settings.get("reverse_model")

    def scores_on(self, split: str) -> Scores | None:
        """`split` is dev, keep or test."""
        return {"dev": self.dev, "keep": self.keep, "test": self.test}[split]

    @classmethod
    def from_dict(cls, record: JsonObject) -> "Stage":
        values = known_fields(cls, record)
        values["kind"] = StageKind(str(record["kind"]))
        values["status"] = Status(str(record["status"]))
        for name in SPLITS:
            if record.get(name):
                values[name] = Scores.from_dict(cast(JsonObject, record[name]))
        if record.get("control"):
            values["control"] = ControlScores.from_dict(cast(JsonObject, record["control"]))
        return cls(**values)  # type: ignore[arg-type]


def known_fields(kind: type, record: Mapping[str, object]) -> dict[str, object]:
    """The keys of `record` that the dataclass has. A later release may add keys without raising the version."""
    return {item.name: record[item.name] for item in fields(kind) if item.name in record}
