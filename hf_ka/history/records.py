"""The small records in a history. Programs read them as dicts, so they are typed dicts."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NotRequired, TypedDict, cast

from hf_ka.files import JsonObject
from hf_ka.models.directions import Direction


class Action(StrEnum):
    """What the student does with the teacher's distribution at one token."""

    LEARN = "learn"
    AGAINST = "against"  # it learns to differ from the teacher
    IGNORE = "ignore"
    UNCOVERED = "uncovered"  # the two vocabularies do not align at this token


class TeacherVerdict(StrEnum):
    """What screening says of a teacher."""

    USEFUL = "useful"  # it beats the student on the sample
    WEAK = "weak"  # it does not, but is better on enough tokens or sentences
    USELESS = "useless"
    WRONG_DIRECTION = "wrong direction"
    WRONG_LANGUAGE = "wrong language"
    SHUFFLED = "shuffled"
    ITSELF = "the student itself"
    FAILED = "failed"


class Outcome(StrEnum):
    """What a comparison of two models says."""

    BETTER = "better"
    WORSE = "worse"
    UNCHANGED = "no measurable change"
    SMALLER = "smaller"  # of a shrinking as a whole, which may lose up to the tolerance

    @classmethod
    def of_interval(cls, low: float, high: float) -> "Outcome":
        if low > 0:
            return cls.BETTER
        return cls.WORSE if high < 0 else cls.UNCHANGED


class ModelRecord(TypedDict):
    """Where a model came from."""

    name: str
    revision: str | None  # the Hub commit
    license: str | None


class TeacherRecord(ModelRecord):
    content: str | None  # a hash of a local teacher's weights or text
    options: JsonObject
    repo: NotRequired[str]  # its Hub id, where that is not its name


class DirectionRecord(TypedDict):
    source_lang: str
    target_lang: str
    prefix: str
    source_code: str | None
    target_code: str | None


def direction_record(direction: Direction) -> DirectionRecord:
    return DirectionRecord(
        source_lang=direction.source_lang,
        target_lang=direction.target_lang,
        prefix=direction.prefix,
        source_code=direction.source_code,
        target_code=direction.target_code,
    )


class Decoding(TypedDict):
    num_beams: int
    max_length: int
    own_beams: NotRequired[int]  # in format 2: those that the model came with, and that the run dropped


class ScreeningRecord(TypedDict):
    teacher: str
    verdict: str  # the value of a `TeacherVerdict`
    reason: str
    pairs: list[str]
    score: float | None
    student_score: float | None
    transfer: str | None
    coverage: float | None
    beneficial: float | None
    weight: NotRequired[float | None]
    mixture_gain: NotRequired[float | None]


class CandidateRecord(TypedDict):
    name: str
    scores: dict[str, float]  # Q on each dev and keep set
    lead: float | None  # over the student, in standard errors
    objection: str | None


class MixtureMember(TypedDict):
    teacher: str
    weight: float


class RateSearch(TypedDict):
    """The trials by which a round found its learning rate."""

    rate: float
    kind: str  # plain, relative or adapters
    untrained: float  # the loss before any trial
    trials: dict[str, float | None]  # and after each, by its rate. None if it diverged
    steps: int  # of each
    seconds: float


class ModelSize(TypedDict):
    weights: int
    pieces: int
    decoder_layers: int
    sentences_a_second: float


class Shrinkage(TypedDict):
    """A smaller model beside the model as it came."""

    before: ModelSize
    after: ModelSize
    device: str  # on which both were timed
    pairs: list[str]  # that it is still for
    dropped_pairs: list[str]  # the others that the model's files named
    dropped_languages: int  # that it has a code for, and that are in none of its pairs


class StageSettings(TypedDict, total=False):
    """How a stage was trained, and what was counted on the way."""

    method: str
    detector: str
    alpha: float
    k_a: float
    k_b: float
    min_ratio: float
    recipe: str
    trials: dict[str, float]  # in format 1: the dev gain of each recipe's trial
    mixture: list[MixtureMember]  # the teachers in it; the student has the remaining weight
    memorised: float  # how much better the model as it came predicted the training pairs than dev
    splices: float
    teacher_weight: float
    store_weight: float
    transfer: str
    translations: dict[str, int]  # what became of the teacher's translations, or of the reverse model's
    reverse_model: TeacherRecord  # that back-translated, unless it came from the student
    vocabulary: str  # same or foreign
    coverage: float
    too_long_for_teacher: int
    store: str
    learning_rate: float
    too_long: int
    characters: str  # that the student lacked, and has from this stage on
    new_pieces: list[str]  # of a surgery: those of the sources and those of the targets, each joined by spaces
    max_tokens: int | None
    batches_an_epoch: int
    discarded_updates: int
    replay_share: float
    on_gpu: str  # the precision and the parts of a batch with which it fitted
    rehearsed: list[str]  # the pairs that were replayed on made-up sources
    agreement: dict[str, float]  # with the old model on other such sources, by pair
    candidate: str  # the one whose scores the stage has
    candidates: list[CandidateRecord]
    passed: bool  # False where an extension kept a candidate that failed a check
    collapsed: bool  # True where that check was the one on made-up sources
    shrinkage: Shrinkage
    layers: list[int]  # of the decoder that are left, from 0, as the model that came counts them


class Difference(TypedDict):
    """One model's score less another's, on one set."""

    difference: float
    p: float
    low: NotRequired[float]  # the 95% interval. A stage without it has the p of sacreBLEU's paired bootstrap
    high: NotRequired[float]


class Comparison(Difference):
    """As a stage stores it."""

    metric: str
    signature: str


class TermCount(TypedDict):
    """The glossary's terms in the sources of a set, and how many of them the translations use."""

    used: int
    total: int


class SetChange(TypedDict):
    """A student against the model as it came, on one set. The interval is None if it cannot be had any more."""

    split: str
    name: str
    before_stage: int  # the round's first, or the surgery for a pair that it added
    before: float
    after: float
    low: float | None
    high: float | None
    p: float | None
    outcome: str  # the value of an `Outcome`
    past_tolerance: bool  # it fell by more than the tolerance, noise or not
    is_added: NotRequired[bool]  # its pair is one that the round's surgery added
    is_old: NotRequired[bool]  # it stands for what the model knew, and not for what the run was to teach it
    is_shrunk: NotRequired[bool]  # the model is a smaller one
    is_elsewhere: NotRequired[bool]  # a test set of other text than the smaller model was made for
    chrf_change: NotRequired[float]
    terms_before: NotRequired[TermCount]  # with a glossary that has terms of this set
    terms_after: NotRequired[TermCount]


class Credit(TypedDict):
    """What a teacher's stage added on one set."""

    stage: int
    split: str
    name: str
    previous: Comparison  # against the student before it, which has had the adaptation
    control: Comparison | None


LogEntry = dict[str, float]  # a line of the Trainer's log


class LanguageRecord(TypedDict):
    """One language before and after the surgery. `tokenization.EVSReport` explains the figures."""

    language: str
    side: str
    is_new: bool
    sentences: int
    unk_before: float
    unk_after: float
    length_before: float
    length_after: float
    entropy_before: float
    entropy_after: float
    unchanged: float
    round_trip_before: NotRequired[float | None]
    round_trip_after: NotRequired[float | None]


class SurgeryRecord(TypedDict):
    """The keys of a surgery's report that the tables, the plots and the model card read."""

    base_model: str
    strategy: str
    init: str
    new_pairs: list[str]
    size_before: int
    size_after: int
    evicted: int
    added: int
    overlap: float
    expected_unchanged: float | None
    languages: list[LanguageRecord]
    origins: NotRequired[dict[str, list[str]]]


def surgery_record(vocabulary: Mapping[str, object]) -> SurgeryRecord:
    """Give `History.vocabulary` its type. It is the JSON that `EVSReport.to_dict` wrote."""
    return cast(SurgeryRecord, vocabulary)
