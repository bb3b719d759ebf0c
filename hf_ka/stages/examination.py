"""All that a stage finds out about its teacher before it trains."""

from contextlib import suppress
from dataclasses import dataclass

from transformers import PreTrainedModel

from hf_ka.errors import HfKaError
from hf_ka.history.records import TeacherVerdict
from hf_ka.history.scores import Scores, SetScores
from hf_ka.losses.weights import Weights
from hf_ka.models.decoding import translate
from hf_ka.reporting.token_view import TokenView
from hf_ka.soft_targets.token_view import token_view
from hf_ka.stages.context import RunContext
from hf_ka.stages.screening.results import Screening
from hf_ka.stages.screening.screener import Screener, ScreeningSettings
from hf_ka.teachers.backends.protocol import Abilities
from hf_ka.teachers.loaded import LoadedTeacher
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import get_logger

logger = get_logger(__name__)
_SENTENCES_VIEWED = 2


@dataclass(frozen=True)
class ExaminationSettings:
    screening: ScreeningSettings
    gate: Weights  # for the token views
    skips_the_student: bool  # as its own teacher
    needs_leads: bool  # whether anything depends on the teacher's score on the whole dev set


@dataclass(frozen=True)
class Findings:
    screening: Screening
    abilities: Abilities
    views: list[TokenView]
    leads: list[str]  # the pairs in which it beats the student on the whole dev set, where that was asked
    relative_size: float  # its parameters over the student's


def examine(context: RunContext, teacher: Teacher, student: PreTrainedModel, settings: ExaminationSettings) -> Findings:
    with blamed_on(teacher), teacher.loaded(student.device) as loaded:
        abilities = loaded.abilities
        if settings.skips_the_student and loaded.has_weights(
            context.run.history.best.weights, student.num_parameters()
        ):
            reason = "It has the current student's own weights, and so nothing to teach it."
            return Findings(Screening(teacher.name, TeacherVerdict.ITSELF, reason), abilities, [], [], 1.0)
        screening = Screener(student, context.inputs, settings.screening).screen(loaded)

        views = []
        if loaded.gives_distributions and screening.pairs:
            views = _token_views(context, loaded, student, screening.pairs[0], settings.gate)

        leads = []
        if settings.needs_leads and screening.usable and abilities.translates_any_text:
            leads = [pair for pair in screening.pairs if _leads_on_dev(context, loaded, pair)]
    return Findings(screening, abilities, views, leads, abilities.parameters / student.num_parameters())


def _token_views(
    context: RunContext, teacher: LoadedTeacher, student: PreTrainedModel, pair: str, gate: Weights
) -> list[TokenView]:
    dev = next(iter(context.inputs.dev_of(pair).values()))
    views = []
    for source, target in zip(dev.sources[:_SENTENCES_VIEWED], dev.references, strict=False):
        with suppress(HfKaError):  # a sentence too long for the student
            views.append(token_view(student, dev.codec, teacher, source, target, gate))
    return views


def _leads_on_dev(context: RunContext, teacher: LoadedTeacher, pair: str) -> bool:
    """Without references nothing can gate a translation, so to be imitated it must win on the whole dev set."""
    student_scores = context.run.history.best.dev
    if context.scorer.num_beams > 1:  # a teacher's translations are greedy
        student_scores = _greedy_scores(context, pair)
    assert student_scores is not None

    lead = 0.0
    for name, dev in context.inputs.dev_of(pair).items():
        outputs = teacher.translate_to_be_scored(dev, context.scorer.max_length)
        lead += dev.scores(outputs, context.scorer.quality)["score"] - student_scores.pairs[name].score
    logger.info("%s %s the student on the dev set of %s.", teacher.name, "leads" if lead > 0 else "trails", pair)
    return lead > 0


def _greedy_scores(context: RunContext, pair: str) -> Scores:
    scores = {}
    for name, dev in context.inputs.dev_of(pair).items():
        outputs = translate(context.students.view_best(), dev.codec, dev.sources, max_length=context.scorer.max_length)
        scores[name] = SetScores(**dev.scores(outputs.texts, context.scorer.quality), sentences=len(dev.sources))
    return Scores.mean_of(scores)
