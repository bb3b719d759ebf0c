"""Rank teachers without training."""

from collections.abc import Iterable

from hf_ka.corpus.given import TextData
from hf_ka.errors import HfKaError
from hf_ka.history.history import History
from hf_ka.metrics import quality_name
from hf_ka.models.loading import ModelSource, TokenizerSource
from hf_ka.models.memory import take_turn
from hf_ka.run.domains import Intake
from hf_ka.run.inputs import Inputs
from hf_ka.run.memory import Memory, TrainedSentences
from hf_ka.run.recall import texts_of
from hf_ka.run.rounds import load_student
from hf_ka.run.settings import with_method
from hf_ka.run.texts import GivenText, read_texts
from hf_ka.steps.screening import Screener, Screenings
from hf_ka.teachers.teacher import TeacherSource, teacher_list
from hf_ka.trainers.arguments import KATrainingArguments


def screen(
    student: ModelSource,
    teachers: TeacherSource | Iterable[TeacherSource],
    *,
    args: KATrainingArguments,
    train_dataset: TextData,
    eval_dataset: TextData | None = None,
    tokenizer: TokenizerSource | None = None,
) -> Screenings:
    """Rank teachers by what they could add, from `args.screen_size` sentences of train and of dev.

    It writes nothing but a served teacher's answers, to their cache.

    Args:
        student: A Hub id, a folder or a model.
        teachers: Each a Hub id, a folder, a model or a `Teacher`.
        args: The settings.
        train_dataset: Anything that `load_parallel` reads, or a mapping of such by pair.
        eval_dataset: Likewise. Without it, a seeded part of the training data is held out.
        tokenizer: The student's, if it cannot be found from the model.

    Returns:
        A list that prints as a table, the most promising first. Each item has a `verdict` and its `reason`.

    Example:
        >>> found = screen("Helsinki-NLP/opus-mt-en-de", ["google-t5/t5-base"], args=args, train_dataset="train")
        >>> [one.teacher for one in found if one.usable]
    """
    all_teachers = teacher_list(teachers, args.trust_remote_code)
    if not all_teachers:
        raise HfKaError("There is no teacher to screen. Name at least one.")

    args = with_method(args)
    reading = args.corpus_settings()
    model, tokenizer = load_student(student, tokenizer, args.trust_remote_code)
    given = read_texts(GivenText(train_dataset, eval_dataset), reading.pair, args.allow_new_direction)
    memory = Intake(Memory(), TrainedSentences(), History(), given, number=1).admit(args.seed, learns_all=True)
    texts = texts_of(memory, given, History(), 1, args)
    inputs = Inputs.of(texts, model.config, tokenizer, reading)

    found = Screener(take_turn(model, args.device), inputs, args).screen_all(all_teachers)
    ranked = Screenings(sorted(found, key=lambda screening: screening.promise, reverse=True))
    ranked.metric = quality_name(args.quality())
    return ranked
