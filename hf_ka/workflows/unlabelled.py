"""Read and check text without translations: sources for the teachers, and targets to back-translate."""

from collections.abc import Sequence

from datasets import Dataset

from hf_ka.corpus.building import without_long_lines
from hf_ka.corpus.language_check import check_language
from hf_ka.data import CorpusSource, load_monolingual
from hf_ka.errors import HfKaError
from hf_ka.metrics import bleu_for
from hf_ka.models.codec import longest_side
from hf_ka.stages.back_translation import BackTranslation
from hf_ka.stages.inputs import Inputs
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.workflows.splits import without_held_out

logger = get_logger(__name__)


def check_run_without_pairs(
    has_dev: bool, has_sources: bool, teachers: Sequence[Teacher], args: KATrainingArguments
) -> None:
    """Such a run learns only what its teachers make of the source text."""
    if not has_sources or not has_dev or not teachers:
        raise HfKaError("Without train_dataset, a run needs all of monolingual, eval_dataset and a teacher.")
    if args.control or args.method == "finetune" or args.teacher_weight == 0:
        raise HfKaError("A control and plain fine-tuning use no teacher, so they need training pairs.")
    for teacher in teachers:
        if teacher.translations is not None:
            raise HfKaError(f"{teacher.name} is a file of translations. Give it with its sources as training pairs.")


def read_unlabelled(source: CorpusSource | None, inputs: Inputs, trusted: bool) -> Dataset | None:
    """Source text for the teachers to translate, less the scored sentences."""
    if source is None:
        return None
    languages = sorted({part.direction.source_lang for part in inputs.corpus.parts})
    if len(languages) > 1:
        raise HfKaError(f"Monolingual text needs one source language, and the run has {', '.join(languages)}.")
    texts = load_monolingual(source, languages[0])
    check_language(texts, languages[0], "monolingual text", trusted)

    part = inputs.corpus.parts[0]
    texts = without_long_lines(texts, part.codec.encode_sources, longest_side(part.codec.config))
    if not inputs.corpus.stands_in and not len(inputs.held_out.without(texts, part.pair)):
        return None
    return without_held_out(texts, part.pair, "monolingual", inputs.held_out)


def plan_back_translation(
    source: CorpusSource | None,
    reverse_model: Teacher | None,
    teachers: Sequence[Teacher],
    inputs: Inputs,
    allowed: bool,
    trusted: bool,
) -> BackTranslation | None:
    """It is not `allowed` in a run without adaptation, or in one of the first release."""
    if source is None and reverse_model is not None:
        raise HfKaError("A reverse model needs text to back-translate. Give target_monolingual too.")
    if source is None:
        return None
    if inputs.corpus.stands_in:
        raise HfKaError("Back-translated text is learned beside training pairs. Give some, as train_dataset.")
    if not allowed:
        raise HfKaError("Back-translated text is learned by the adaptation of a new run. Start one that adapts.")
    return BackTranslation(_read_targets(source, inputs, trusted), reverse_model, teachers)


def _read_targets(source: CorpusSource, inputs: Inputs, trusted: bool) -> Dataset:
    """Target text to back-translate, less the scored sentences."""
    if len(inputs.corpus.pairs) > 1:
        raise HfKaError(f"Back-translation needs a run of one pair, and this has {', '.join(inputs.corpus.pairs)}.")
    direction = inputs.corpus.parts[0].direction
    bleu_for(direction.source_lang)  # a reverse model is scored in it; this fails now if its tokenizer is missing

    texts = load_monolingual(source, direction.target_lang)
    check_language(texts, direction.target_lang, "text to back-translate", trusted)

    codec = inputs.corpus.parts[0].codec
    texts = without_long_lines(texts, codec.encode_targets, longest_side(codec.config))
    return without_held_out(texts, direction.pair, "target-language", inputs.held_out)
