"""Read and check text without translations: sources for the teachers, and targets to back-translate."""

from collections.abc import Sequence

from datasets import Dataset

from hf_ka.corpus.language_check import warn_of_text_language
from hf_ka.data import CorpusSource, load_monolingual
from hf_ka.data.pairs import sentence_key, sentences_in
from hf_ka.errors import HfKaError
from hf_ka.metrics import bleu_for
from hf_ka.stages.back_translation import BackTranslation
from hf_ka.stages.inputs import Inputs
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.workflows.splits import warn_of_test_sources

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


def read_unlabelled(source: CorpusSource | None, inputs: Inputs) -> Dataset | None:
    """Source text for the teachers to translate, less the dev and keep sources."""
    if source is None:
        return None
    languages = sorted({part.direction.source_lang for part in inputs.corpus.parts})
    if len(languages) > 1:
        raise HfKaError(f"Monolingual text needs one source language, and the run has {', '.join(languages)}.")
    texts = load_monolingual(source, languages[0])
    warn_of_text_language(texts, languages[0], "monolingual text")

    # Under the first rules nothing is held out, and only exact copies of dev sources go.
    in_dev = {source for dev in inputs.dev.values() for source in dev.sources}
    sentences = enumerate(sentences_in(texts, languages[0]))
    rows = [row for row, text in sentences if text not in in_dev and not inputs.held_out.forbids([text])]
    if not rows and inputs.corpus.stands_in:
        raise HfKaError("All the monolingual text is in a dev or keep set, so none is left. Give other text.")
    if len(rows) < len(texts):
        logger.warning("Left out %d monolingual sentences that are also in dev or keep.", len(texts) - len(rows))

    warn_of_test_sources(inputs.held_out, texts, inputs.corpus.pairs[0], "monolingual text")
    return texts.select(rows, keep_in_memory=True)


def plan_back_translation(
    source: CorpusSource | None,
    reverse_model: Teacher | None,
    teachers: Sequence[Teacher],
    inputs: Inputs,
    allowed: bool,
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
    return BackTranslation(_read_targets(source, inputs), reverse_model, teachers)


def _read_targets(source: CorpusSource, inputs: Inputs) -> Dataset:
    """Target text to back-translate, less whatever is on either side of a dev or keep set."""
    if len(inputs.corpus.pairs) > 1:
        raise HfKaError(f"Back-translation needs a run of one pair, and this has {', '.join(inputs.corpus.pairs)}.")
    direction = inputs.corpus.parts[0].direction
    bleu_for(direction.source_lang)  # a reverse model is scored in it; this fails now if its tokenizer is missing

    texts = load_monolingual(source, direction.target_lang)
    warn_of_text_language(texts, direction.target_lang, "text to back-translate")

    deciding = {sentence_key(text) for one in inputs.deciding for text in (*one.sources, *one.references)}
    test = {sentence_key(text) for one in inputs.test.values() for text in one.references}
    rows = []
    in_test = set()
    for row, key in enumerate(map(sentence_key, sentences_in(texts, direction.target_lang))):
        if key not in deciding:
            rows.append(row)
        if key in test:
            in_test.add(key)

    if not rows:
        raise HfKaError("All the text to back-translate is in a dev or keep set, so none is left. Give other text.")
    if len(rows) < len(texts):
        logger.warning("Left out %d sentences to back-translate that are in dev or keep.", len(texts) - len(rows))
    if in_test:
        logger.warning("%d test references are to be back-translated, which may flatter the test scores.", len(in_test))
    return texts.select(rows, keep_in_memory=True)
