"""What is recorded of a run, and what follows from its stages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypedDict, cast

from hf_ka.files import JsonObject
from hf_ka.history.records import Decoding, DirectionRecord, ModelRecord
from hf_ka.history.stage import SPLITS, Stage, StageKind, Status
from hf_ka.languages import pair_of
from hf_ka.metrics import accumulation_scores

FORMAT_VERSION = 3


class RunKind(StrEnum):
    ACCUMULATION = "accumulation"
    EXTENSION = "extension"


class Gains(TypedDict):
    adaptation: float
    aqg: float
    aqd: float


@dataclass
class Round:
    """One command's work on one body of text. Its stages name it by its number."""

    number: int = 1
    kind: RunKind = RunKind.ACCUMULATION
    date: str | None = None  # on which it began
    pairs: list[str] = field(default_factory=list)  # that it teaches
    is_finished: bool = False
    migrated_from: int | None = None  # the format in which it began
    is_rejudged: bool = False  # by today's rules, after that migration


@dataclass
class RunRecord:
    """`kind`, `setup`, `unwatched` and `left_out` are those of the latest round."""

    kind: RunKind = RunKind.ACCUMULATION
    student: ModelRecord = field(default_factory=lambda: cast(ModelRecord, {}))  # empty for a stranger's model
    directions: dict[str, DirectionRecord] = field(default_factory=dict)  # by pair
    metric: str = "bleu"
    decoding: Decoding = field(default_factory=lambda: cast(Decoding, {}))  # empty where nothing was decoded
    setup: JsonObject = field(default_factory=dict)  # hashes and settings, which a resumed run must match
    stages: list[Stage] = field(default_factory=list)
    vocabulary: JsonObject | None = None  # the report of the surgery, in an extension
    lineage: list[JsonObject] = field(default_factory=list)  # the student's earlier histories, oldest first
    unwatched: list[str] = field(default_factory=list)  # the model's other pairs that have no dev or keep set
    left_out: dict[str, int] = field(default_factory=dict)  # training lines, by the reason
    rounds: list[Round] = field(default_factory=lambda: [Round()])

    @property
    def round(self) -> Round:
        return self.rounds[-1]

    @property
    def stages_of_round(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.round == self.round.number]

    def set_names(self, splits: Sequence[str] = SPLITS) -> list[str]:
        """Each set that was scored, and then each of the run's pairs that has none."""
        scored = [stage.scores_on(split) for split in splits for stage in self.stages]
        names = list(dict.fromkeys(name for scores in scored if scores for name in scores.pairs))
        return names + [pair for pair in self.directions if pair not in map(pair_of, names)]

    @property
    def kept(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.kept]

    @property
    def best(self) -> Stage:
        """The stage whose weights the student has."""
        return self.kept[-1]

    @property
    def current(self) -> Stage:
        """The latest stage that scored the student."""
        return self.best

    @property
    def baseline(self) -> Stage:
        """What the guard holds protected sets to: the round's start, or what an extension had to accept."""
        forced = [stage for stage in self.stages_of_round if stage.kept and stage.settings.get("passed") is False]
        return forced[-1] if forced else self.stages_of_round[0]

    @property
    def adapted(self) -> Stage:
        """The student before its first teacher, from which AQG counts."""
        return [stage for stage in self.kept if stage.kind != StageKind.TEACHER][-1]

    @property
    def failed(self) -> list[Stage]:
        """The stages whose teacher could not be used."""
        return [stage for stage in self.stages if stage.status == Status.FAILED]

    def accepted_teachers(self) -> int:
        """Over the whole lineage: the lambda schedule goes on where it stood."""
        earlier = [Stage.from_dict(stage) for run in self.lineage for stage in cast(list[JsonObject], run["stages"])]
        return sum(stage.kept and stage.kind == StageKind.TEACHER for stage in [*earlier, *self.stages])

    def summary(self) -> dict[str, Gains]:
        """What an accumulation gained, in Q.

        Returns:
            For dev and for test: the gain from adapting, and AQG and AQD counted from the adapted student.

        Example:
            >>> result.history.summary()["dev"]["aqg"]
        """
        if self.kind != RunKind.ACCUMULATION or not self.kept:
            return {}

        adapted = self.kept.index(self.adapted)
        summary = {}
        for split in ("dev", "test"):
            found = [stage.scores_on(split) for stage in self.kept]
            scores = [one.score for one in found if one]
            if len(scores) == len(found):
                aqg, aqd = accumulation_scores(scores[adapted:])
                summary[split] = Gains(adaptation=scores[adapted] - scores[0], aqg=aqg, aqd=aqd)
        return summary
