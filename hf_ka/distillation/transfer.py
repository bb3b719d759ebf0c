"""Work out what a stage takes from its own teacher: its distributions, its translations, or both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from datasets import Dataset
from transformers import PreTrainedModel

from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.held_out import HeldOut
from hf_ka.distillation.objective import LOW_COVERAGE, Transfer, choose_transfer
from hf_ka.errors import TeacherError
from hf_ka.history.records import StageSettings
from hf_ka.soft_targets.alignment import Alignment, align_teacher
from hf_ka.synthetic.cache import TranslationCache
from hf_ka.synthetic.collecting import extend_corpus
from hf_ka.synthetic.protocol import Materials, PairRequest
from hf_ka.teachers.loaded import LoadedTeacher
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


@dataclass(frozen=True)
class TransferSettings:
    transfer: Transfer | None  # None is auto
    splices: float
    max_length: int  # tokens a side of a made-up pair


@dataclass(frozen=True)
class TransferPlan:
    corpus: Corpus  # the user's pairs, and then the made-up ones
    alignment: Alignment | None  # None where the teacher's distributions are not used
    facts: StageSettings


@dataclass(frozen=True)
class Resources:
    """What the trainings of one stage may draw on, beside its teacher and its corpus."""

    unlabelled: Dataset | None = None
    trusted_pairs: Sequence[str] | None = None  # in which the teacher may translate without references; None is all
    held_out: HeldOut = field(default_factory=HeldOut)
    earlier_teachers: Sequence[Teacher] = ()  # oldest first
    earlier_students: Sequence[Teacher] = ()  # those before the one that the stage starts from
    # Set by `auto`. The weight of each model whose distributions are learned; None stands for the student.
    mixture: Mapping[Teacher | None, float] = field(default_factory=dict)
    student_share: float = 0.0  # of the new sources, which it translates in the teacher's place
    word_swaps: float = 0.0  # the share of a spliced source's words that give way to others


def plan_transfer(
    teacher: LoadedTeacher,
    student: PreTrainedModel,
    corpus: Corpus,
    settings: TransferSettings,
    resources: Resources,
    cache: TranslationCache,
) -> TransferPlan:
    refusal = teacher.refusal_of_all(corpus)
    if refusal:
        raise TeacherError(f"The teacher {teacher.name} cannot teach {', '.join(corpus.pairs)}. {refusal}")
    teacher.prepare(corpus)

    alignment = align_teacher(teacher, corpus, student) if teacher.gives_distributions else None
    transfer = choose_transfer(settings.transfer, teacher.name, alignment.coverage if alignment else None)
    uses_distributions = transfer != Transfer.SEQUENCE
    facts = StageSettings(transfer=transfer.value)

    request = PairRequest(
        better_translations=transfer != Transfer.TOKEN,
        unlabelled=resources.unlabelled,
        splices=settings.splices,
        trusted_pairs=resources.trusted_pairs,
        held_out=resources.held_out,
        word_swaps=resources.word_swaps,
    )
    materials = Materials(corpus, student, teacher, cache, resources.student_share)
    extended = extend_corpus(request, materials, settings.max_length)
    if extended is not None:
        corpus = extended.corpus
        facts["translations"] = extended.counts
        if uses_distributions:
            alignment = align_teacher(teacher, corpus, student)

    if alignment is not None:
        _log_coverage(teacher.name, alignment, transfer)
        facts["vocabulary"] = "foreign" if alignment.foreign else "same"
        facts["coverage"] = alignment.coverage
        facts["too_long_for_teacher"] = alignment.too_long

    return TransferPlan(corpus, alignment if uses_distributions else None, facts)


def _log_coverage(name: str, alignment: Alignment, transfer: Transfer) -> None:
    percent = 100 * alignment.coverage
    if alignment.foreign:
        logger.info("The teacher %s has another vocabulary, and covers %.1f%% of tokens.", name, percent)
    if alignment.too_long:
        logger.warning("%d pairs exceed the teacher's positions, and are learned without it.", alignment.too_long)
    if alignment.coverage < LOW_COVERAGE:
        remedy = "Try transfer=sequence." if transfer == Transfer.TOKEN else "Its translations are used."
        logger.warning("The teacher %s covers only %.0f%% of tokens. %s", name, percent, remedy)
