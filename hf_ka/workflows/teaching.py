"""What a run learns from beside its own pairs: teachers and unlabelled text. It is checked first, and learned last."""

import ctypes
import gc
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from datasets import Dataset

from hf_ka.data import CorpusSource
from hf_ka.history.history import History
from hf_ka.languages import languages_of
from hf_ka.stages.back_translation import BackTranslation
from hf_ka.stages.context import RunContext
from hf_ka.stages.inputs import Inputs
from hf_ka.stages.recording import Recorder
from hf_ka.stages.teacher_stage import TeacherStages
from hf_ka.teachers.backends.protocol import Abilities
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.settings import wanted_transfer
from hf_ka.workflows.costs import PendingStage
from hf_ka.workflows.settings import examination_settings, guard_settings
from hf_ka.workflows.splits import text_digest
from hf_ka.workflows.teacher_queue import by_promise, check_teacher, pending_teachers, retries_last
from hf_ka.workflows.unlabelled import plan_back_translation, read_unlabelled

logger = get_logger(__name__)


@dataclass(frozen=True)
class Lessons:
    teachers: Sequence[Teacher]  # all that the run was given
    pending: list[Teacher]  # those that have yet to have their stage
    abilities: list[Abilities]  # of the pending ones
    unlabelled: Dataset | None
    back_translation: BackTranslation | None

    def stages(self) -> list[PendingStage]:
        return [PendingStage(teacher.name, can) for teacher, can in zip(self.pending, self.abilities, strict=True)]

    def most_made_up_pairs(self) -> int:
        """That one stage makes of the user's untranslated text."""
        targets = self.back_translation.targets if self.back_translation else ()
        return max(len(self.unlabelled or ()), len(targets))

    def digest_of_targets(self, pair: str) -> str | None:
        """For the run's setup."""
        return text_digest(self.back_translation.targets, *languages_of(pair)) if self.back_translation else None


def plan_lessons(
    teachers: Sequence[Teacher],
    monolingual: CorpusSource | None,
    target_monolingual: CorpusSource | None,
    reverse_model: Teacher | None,
    inputs: Inputs,
    args: KATrainingArguments,
    stored: History,
) -> Lessons:
    """Read the text and load each teacher once, so that a mistake shows before anything is trained."""
    unlabelled = read_unlabelled(monolingual, inputs, args.allow_new_direction)
    allowed = args.adapt and not stored.has_first_rules
    back_translation = plan_back_translation(
        target_monolingual, reverse_model, teachers, inputs, allowed, args.allow_new_direction
    )

    pending = pending_teachers(teachers, stored)
    abilities = [check_teacher(teacher, inputs.corpus, wanted_transfer(args)) for teacher in pending]
    return Lessons(teachers, pending, abilities, unlabelled, back_translation)


def learn_from_teachers(context: RunContext, recorder: Recorder, args: KATrainingArguments, lessons: Lessons) -> None:
    """A stage for each pending teacher."""
    history = context.run.history
    if lessons.teachers and not lessons.pending:
        logger.info("Every teacher has had its stage. To train them again otherwise, name a new output directory.")

    examining = examination_settings(args, bool(lessons.unlabelled), history.has_first_rules)
    pending = by_promise(lessons.pending, context, examining.screening) if args.order_teachers else lessons.pending
    stages = TeacherStages(
        context, recorder, args, guard_settings(args), examining, lessons.teachers, lessons.unlabelled
    )
    for teacher in retries_last(pending, history):
        _release_memory()
        stages.learn_from(teacher)


def _release_memory() -> None:
    """Trainers are full of cycles, and glibc keeps freed pages unless it is asked for them."""
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
