"""Translate users' text."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from transformers import PreTrainedModel

from hf_ka.data.glossary import GlossarySource
from hf_ka.errors import HfKaError
from hf_ka.history.checksums import run_of
from hf_ka.languages import languages_of
from hf_ka.models.codec import Markers, codec_for
from hf_ka.models.loading import ModelSource, TokenizerSource
from hf_ka.run.glossaries import read_glossaries, remembered_terms
from hf_ka.terminal import get_logger
from hf_ka.translation.doubts import DoubtRecord, open_records, record_of, warn_of_doubts, write_record
from hf_ka.translation.glossary import Glossary
from hf_ka.translation.translator import TextTranslator, choose_pair, load_on_device

logger = get_logger(__name__)


def translate(
    model: ModelSource,
    texts: Iterable[str],
    *,
    tokenizer: TokenizerSource | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    glossary: GlossarySource | None = None,
    doubts: list[DoubtRecord] | str | Path | None = None,
    split: bool = True,
    num_beams: int | None = None,
    max_length: int | None = None,
    prefix: str | None = None,
    source_code: str | None = None,
    target_code: str | None = None,
    trust_remote_code: bool = False,
) -> list[str]:
    """Translate texts as `hf-ka translate` does: sentence by sentence, with placeholders, tags and emoji kept.

    Texts that need a second look are named in a warning, by their index.

    Args:
        model: A Hub id, a model's folder, a run folder or a model.
        texts: Each may hold several sentences and several lines.
        tokenizer: The model's, if it cannot be found from the model.
        source_lang: Such as `en`. Needed unless the model knows one direction only.
        target_lang: Such as `de`.
        glossary: Terms to use: a TBX file, anything that `load_parallel` reads, or a dict from each term to its target,
            its targets, or None to leave it as it is. By default the glossary that a run folder remembers.
        doubts: A list to add to, or a JSON Lines file to write. Each text gets a dict with its `line` (from 1), a
            `confidence` from 0 to 1, and the `reasons` to doubt it.
        split: Whether to translate the sentences of a line one by one.
        num_beams: The width of the beam search; 1 is greedy. By default that of the model's generation config.
        max_length: The most tokens in the translation of a sentence. By default there is room for the longest.
        prefix: Text before each source. By default it follows the model's family.
        source_code: The tokenizer's language code, where several would fit.
        target_code: Likewise.
        trust_remote_code: Let the checkpoint run its own code.

    Returns:
        A translation for each text, in order.

    Example:
        >>> translate("google-t5/t5-small", ["Hello {name}", "<b>Save</b>"], source_lang="en", target_lang="de")
        ['Hallo {name}', '<b>Speichern</b>']
    """
    sources = _checked_texts(texts)
    _check_positive(num_beams=num_beams, max_length=max_length)
    if not isinstance(doubts, list | str | Path | None):
        raise HfKaError(f"doubts must be a list to add to, or the path of a file, not {doubts!r}.")

    loaded, tokenizer = load_on_device(model, tokenizer, trust_remote_code)
    pair = choose_pair(loaded, tokenizer, source_lang, target_lang)
    codec = codec_for(loaded.config, tokenizer, pair, Markers(prefix, source_code, target_code))
    terms = glossaries_for(glossary, [pair], model).get(pair)
    translator = TextTranslator(
        loaded, codec, split=split, num_beams=beams_for(loaded, num_beams), max_length=max_length, glossary=terms
    )

    with open_records(doubts) if isinstance(doubts, str | Path) else nullcontext() as file:
        translations = translator.translate_in_blocks(sources)
        for line, translation in enumerate(translations, 1):
            if file:
                write_record(record_of(line, translation), file)
            elif isinstance(doubts, list):
                doubts.append(record_of(line, translation))

    warn_of_doubts(translations, "text", first_number=0)
    return [translation.text for translation in translations]


def beams_for(model: PreTrainedModel, wanted: int | None) -> int:
    """The beams that the user set, or else the model's own, with which a bare `generate` would search."""
    return wanted or model.generation_config.num_beams or 1


def glossaries_for(given: GlossarySource | None, pairs: Iterable[str], model: ModelSource) -> dict[str, Glossary]:
    """By pair: from the glossary that the user gave, or else those that the model's run remembers."""
    pairs = list(dict.fromkeys(pairs))
    rows = read_glossaries(given, pairs)
    run = run_of(model)
    if given is None and run is not None:
        rows = {pair: terms for pair in pairs if (terms := remembered_terms(run, pair))}
        if rows:
            logger.info("The glossary that %s remembers is used.", model)
    return {pair: Glossary(terms, languages_of(pair)[0]) for pair, terms in rows.items()}


def _checked_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise HfKaError("texts must be a list of strings. Put a single text in a list.")

    sources = list(texts)
    for index, text in enumerate(sources):
        if not isinstance(text, str):
            raise HfKaError(f"Text {index} is {type(text).__name__}, not a string. Give an empty string for no text.")
    return sources


def _check_positive(**settings: int | None) -> None:
    for name, value in settings.items():
        if value is not None and (not isinstance(value, int) or value < 1):
            raise HfKaError(f"{name} must be a whole number above 0, not {value!r}.")
