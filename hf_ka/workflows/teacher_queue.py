"""Which teachers a run has yet to learn from, and in what order."""

from collections.abc import Sequence

import torch

from hf_ka import ranks
from hf_ka.corpus.corpus import Corpus
from hf_ka.distillation.objective import Transfer, choose_transfer
from hf_ka.history.history import History
from hf_ka.history.stage import Status
from hf_ka.stages.context import RunContext
from hf_ka.stages.screening.screener import Screener, ScreeningSettings
from hf_ka.teachers.backends.protocol import Abilities
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


def pending_teachers(teachers: Sequence[Teacher], history: History) -> list[Teacher]:
    """Those without a finished stage. One that is named twice teaches twice; one that failed is tried again."""
    finished = [stage.teacher for stage in history.stages if stage.teacher and stage.status != Status.FAILED]
    pending = []
    for teacher in teachers:
        own_records = [record for record in finished if teacher.is_recorded_as(record)]
        if own_records:
            finished.remove(own_records[0])
        else:
            pending.append(teacher)
    return pending


def check_teacher(teacher: Teacher, corpus: Corpus, transfer: Transfer | None) -> Abilities:
    """Load a teacher once before anything is trained, so that a mistake shows now and not in an hour."""
    with blamed_on(teacher), teacher.loaded(torch.device("cpu")) as loaded:
        loaded.prepare(corpus)
        if not loaded.gives_distributions:
            choose_transfer(transfer, teacher.name, coverage=None)

        refusal = loaded.refusal_of_all(corpus)
        if refusal:
            logger.warning("The teacher %s will be skipped. %s", teacher.name, refusal)
        return loaded.abilities


def by_promise(teachers: list[Teacher], context: RunContext, settings: ScreeningSettings) -> list[Teacher]:
    """Screened against the student as it was before any of them, so that resuming keeps the order."""
    if len(teachers) < 2:
        return teachers
    history = context.run.history
    student = context.students.after(history.adapted if context.run.has_student(history.adapted) else history.best)
    screenings = ranks.on_first(lambda: Screener(student, context.inputs, settings).screen_all(teachers))

    places = sorted(range(len(teachers)), key=lambda place: screenings[place].promise, reverse=True)
    return [teachers[place] for place in places]


def retries_last(teachers: list[Teacher], history: History) -> list[Teacher]:
    """So that a retry cannot displace a stage that was interrupted."""
    failures = [stage.teacher for stage in history.failed if stage.teacher]
    retries = [teacher for teacher in teachers if any(map(teacher.is_recorded_as, failures))]
    return [teacher for teacher in teachers if teacher not in retries] + retries
