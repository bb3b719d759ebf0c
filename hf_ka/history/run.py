"""What is recorded of a run, and what follows from its stages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypedDict, cast

from hf_ka.files import JsonObject
from hf_ka.history.records import Decoding, DirectionRecord, ModelRecord, RateSearch
from hf_ka.history.stage import SPLITS, Stage, StageKind, Status
from hf_ka.languages import pair_of
from hf_ka.metrics import accumulation_scores

FORMAT_VERSION = 3


class RunKind(StrEnum):
    ACCUMULATION = "accumulation"
    EXTENSION = "extension"
    SHRINKING = "shrinking"


class RoundFate(StrEnum):
    LEARNED = "learned"
    REFUSED = "refused"  # it kept no training, so its pairs join the next round
    UNDONE = "undone"  # by a rollback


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
    sizes: dict[str, int] = field(default_factory=dict)  # the pairs that it had to learn, by domain
    is_finished: bool = False
    is_given_up: bool = False  # by a rollback, while it was under way
    migrated_from: int | None = None  # the format in which it began
    is_rejudged: bool = False  # by today's rules, after that migration
    dropped: dict[str, int] = field(default_factory=dict)  # the pairs that cleaning dropped, by the reason
    dirty_sets: dict[str, dict[str, int]] = field(default_factory=dict)  # likewise what it would drop of scored sets
    changes: list[str] = field(default_factory=list)  # of settings, to save memory, while it was under way
    rate_search: RateSearch | None = None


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
    titles: dict[str, str] = field(default_factory=dict)  # such as en-de/january, for a domain whose key is en-de
    forgotten: list[str] = field(default_factory=list)  # the sets whose text has been deleted
    rounds: list[Round] = field(default_factory=lambda: [Round()])

    @property
    def round(self) -> Round:
        return self.rounds[-1]

    @property
    def stages_of_round(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.round == self.round.number]

    @property
    def usual_pair(self) -> str | None:
        """That of a later command which names no languages."""
        pairs = next((one.pairs for one in reversed(self.rounds) if one.kind != RunKind.EXTENSION), self.round.pairs)
        return pairs[0] if len(pairs) == 1 else None

    def title_of(self, name: str, role: str = "") -> str:
        """A first round's set goes by its pair alone, and a keep set there is not the domain of that name."""
        return self.titles.get(f"{role} {name}") or (
            name if role in ("keep", "replay") else self.titles.get(name, name)
        )

    def fate_of(self, round_number: int) -> RoundFate:
        statuses = {stage.status for stage in self.stages if stage.round == round_number and stage.is_trained}
        if Status.KEPT in statuses:
            return RoundFate.LEARNED
        is_given_up = any(one.is_given_up for one in self.rounds if one.number == round_number)
        return RoundFate.UNDONE if Status.UNDONE in statuses or is_given_up else RoundFate.REFUSED

    @property
    def undone_pairs(self) -> set[str]:
        """Those that a surgery added, and that a rollback has taken away again."""
        surgeries = [
            stage for stage in self.stages if stage.kind == StageKind.SURGERY and stage.round <= len(self.rounds)
        ]
        undone, kept = (
            {pair for one in surgeries if one.kept == is_kept for pair in self.rounds[one.round - 1].pairs}
            for is_kept in (False, True)
        )
        return undone - kept

    def set_names(self, splits: Sequence[str] = SPLITS) -> list[str]:
        """Each set that the latest round scored, and then each of the run's pairs that has none."""
        scored = [stage.scores_on(split) for split in splits for stage in self.stages_of_round]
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
        """The latest stage that scored the student: the best, or the opening of a later round that kept nothing."""
        for stage in reversed(self.stages):
            if stage is self.best or stage.kind == StageKind.ROLLBACK:
                break
            if stage.status == Status.REFERENCE and stage.weights == self.best.weights:
                return stage
        return self.best

    @property
    def students_of_round(self) -> list[Stage]:
        """The stages that made the current student, from the opening of its round on."""
        stages = [stage for stage in self.stages if stage.round == self.current.round]
        return [stage for stage in stages if stage.kept or (stage.status == Status.REFERENCE and stage.round > 1)]

    def holder_of(self, stage: Stage) -> Stage:
        """The stage whose folder has this one's weights. A later round's opening stores none."""
        if stage.status != Status.REFERENCE:
            return stage
        return (
            next((one for one in self.stages if one.weights == stage.weights and one.files), stage)
            if stage.weights
            else stage
        )

    def loss_so_far(self, split: str, name: str) -> float:
        """How far the student is below the best score that it has had on a set.

        A round's opening may score other references, or with other beams. So only the steps within rounds are added.
        """
        loss, last = 0.0, None
        for stage in self.stages:
            if not stage.kept and stage.status != Status.REFERENCE:
                continue
            if not stage.kept and not any(one.weights == stage.weights for one in self.kept):
                continue
            scores = stage.scores_on(split)
            score = scores.pairs[name].score if scores and name in scores.pairs else None
            if score is None or last is None or stage.shrinks:  # what a shrinking lost was given up
                loss = 0.0
            elif stage.kind != StageKind.INITIAL:
                loss = max(loss + last - score, 0.0)
            last = score
        return loss

    @property
    def baseline(self) -> Stage:
        """What the guard holds protected sets to: the round's start, or a loss that it accepted since."""
        kept = [stage for stage in self.stages_of_round if stage.kept]
        forced = [stage for stage in kept if stage.shrinks or stage.settings.get("passed") is False]
        return forced[-1] if forced else self.stages_of_round[0]

    @property
    def adapted(self) -> Stage:
        """The student before its first teacher, from which AQG counts."""
        return [stage for stage in self.students_of_round if stage.kind != StageKind.TEACHER][-1]

    @property
    def failed(self) -> list[Stage]:
        """The stages whose teacher could not be used."""
        return [stage for stage in self.stages if stage.status == Status.FAILED]

    def accepted_teachers(self) -> int:
        """Over the whole lineage: the lambda schedule goes on where it stood."""
        earlier = [Stage.from_dict(stage) for run in self.lineage for stage in cast(list[JsonObject], run["stages"])]
        return sum(stage.kept and stage.kind == StageKind.TEACHER for stage in [*earlier, *self.stages])

    def summary(self) -> dict[str, Gains]:
        """What the student's round gained, if it is an accumulation, in Q.

        Returns:
            For dev and for test: the gain from adapting, and AQG and AQD counted from the adapted student.

        Example:
            >>> result.history.summary()["dev"]["aqg"]
        """
        if not self.kept or any(one.kind == StageKind.SURGERY or one.shrinks for one in self.students_of_round):
            return {}

        students = self.students_of_round
        adapted = students.index(self.adapted)
        summary = {}
        for split in ("dev", "test"):
            found = [stage.scores_on(split) for stage in students]
            scores = [one.score for one in found if one]
            if len(scores) == len(found):
                aqg, aqd = accumulation_scores(scores[adapted:])
                summary[split] = Gains(adaptation=scores[adapted] - scores[0], aqg=aqg, aqd=aqd)
        return summary
