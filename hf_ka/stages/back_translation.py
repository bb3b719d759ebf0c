"""Widen the adaptation with back-translated pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from datasets import Dataset

from hf_ka.corpus.building import CorpusBuilder
from hf_ka.history.records import StageSettings
from hf_ka.stages.context import RunContext
from hf_ka.stages.memorisation import memorised_as_it_came
from hf_ka.stages.recipes import MOST_DROPOUT_ON_NEW_TEXT, for_new_text, unless_set
from hf_ka.stages.reverse_model import backwards, known_reverse_model, trained_reverse_model
from hf_ka.synthetic.back_translated import back_translated
from hf_ka.synthetic.cache import TranslationCache
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed

logger = get_logger(__name__)

_MADE_PER_REAL = 1.5  # pairs in an epoch. Where more are made, the user's are repeated


@dataclass(frozen=True)
class BackTranslation:
    """What the user gave for it."""

    targets: Dataset
    reverse_model: Teacher | None
    teachers: Sequence[Teacher]


class Widened(NamedTuple):
    context: RunContext  # with the back-translated pairs in its training corpus
    args: KATrainingArguments
    facts: StageSettings


def with_back_translations(context: RunContext, args: KATrainingArguments, given: BackTranslation) -> Widened:
    """`args` are those of plain fine-tuning."""
    memorised = memorised_as_it_came(context)
    args = for_new_text(args, context.inputs.corpus, len(given.targets), memorised, bool(context.lora))
    model = given.reverse_model or known_reverse_model(context, given.teachers)
    model = model or trained_reverse_model(context, args, context.run.back_translation)
    pairs, counts = _translate(context, given.targets, model)

    facts = StageSettings(translations=counts, memorised=memorised)
    if model is given.reverse_model or any(model is teacher for teacher in given.teachers):
        facts["reverse_model"] = model.describe()  # its licence may bind the student

    inputs = context.inputs
    args, repeats = adaptation_arguments(args, len(inputs.corpus), len(pairs))
    codec = inputs.corpus.parts[0].codec
    builder = CorpusBuilder(codec.config, args.max_train_length).add_corpus(inputs.training_corpus)
    for _ in range(repeats - 1):
        builder.add_corpus(inputs.corpus)
    builder.add_text(codec, pairs, spelled_only=True)

    widened = replace(context, inputs=replace(inputs, widened_corpus=builder.finish()))
    return Widened(widened, args, facts)


def adaptation_arguments(args: KATrainingArguments, pairs: int, made: int) -> tuple[KATrainingArguments, int]:
    """For `made` pairs beside the user's `pairs`: the arguments, and how often the user's are in an epoch."""
    repeats = max(round(made / pairs / _MADE_PER_REAL), 1)
    # The user's pairs are seen as often as without it, and every made pair at least once.
    epochs = max(args.num_train_epochs / repeats, min(args.num_train_epochs, 1))
    args = unless_set(args, {"max_dropout": MOST_DROPOUT_ON_NEW_TEXT})
    return changed(args, num_train_epochs=epochs), repeats


def _translate(context: RunContext, targets: Dataset, model: Teacher) -> tuple[Dataset, dict[str, int]]:
    inputs = context.inputs
    direction = backwards(inputs)
    cache = TranslationCache(context.run.back_translation)

    with blamed_on(model), model.loaded(context.students.device) as loaded:
        translate = partial(cache.translations, [loaded.key, direction.pair], partial(loaded.translate, direction))
        pairs, counts = back_translated(targets, translate, inputs.corpus, inputs.held_out)

    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    logger.info("Using %d pairs made by %s (%s).", len(pairs), model.name, outcomes)
    return pairs, counts
