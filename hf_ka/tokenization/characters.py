"""Give a model the characters that its training text needs. Without them it would learn to leave letters out."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from datasets import Dataset
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.data.pairs import iter_pairs
from hf_ka.errors import HfKaError
from hf_ka.models.codec import Codec, Markers, codec_for
from hf_ka.terminal import get_logger
from hf_ka.tokenization.substitution import substitute_vocabulary

logger = get_logger(__name__)

LEAST_PAIRS = 5  # that need a character. From fewer it could not be learned, and it costs another piece its row
_MANY = 100  # characters: more than an alphabet lacks, unless its language is new


class Respelled(NamedTuple):
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    characters: str  # that were added


def add_characters(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    texts: Mapping[str, Dataset],
    markers: Markers,
    seed: int,
) -> Respelled | None:
    """A copy of the model that has each character which enough pairs need. `texts` are by language pair."""
    lacking = {
        pair: dict(_lacking(codec_for(model.config, tokenizer, pair, markers), text)) for pair, text in texts.items()
    }
    counts = Counter(character for by_row in lacking.values() for row in by_row.values() for character in row)
    wanted = {character for character, count in counts.items() if count >= LEAST_PAIRS}

    # The surgery adds every character that it is shown, and spares the pieces of all the text that it is shown.
    shown = {}
    added: set[str] = set()
    for pair, text in texts.items():
        with_rare = [row for row, characters in lacking[pair].items() if not characters <= wanted]
        added.update(*(characters for characters in lacking[pair].values() if characters <= wanted))
        if len(with_rare) < len(text):
            shown[pair] = text.select(np.delete(np.arange(len(text)), with_rare), keep_in_memory=True)
    if not added:
        return None

    try:
        model, tokenizer, _ = substitute_vocabulary(model, tokenizer, characters=shown, seed=seed)
    except HfKaError as error:
        logger.warning("The model lacks %d characters, and they cannot be added. %s", len(added), error)
        return None

    characters = "".join(sorted(added))
    logger.info("Added %d characters that your text needs and the model lacked: %s", len(added), characters[:_MANY])
    if len(added) > _MANY:
        logger.warning("If the language is new to the model, `hf-ka extend` gives it pieces too, and learns it better.")
    return Respelled(model, tokenizer, characters)


def _lacking(codec: Codec, text: Dataset) -> Iterator[tuple[int, set[str]]]:
    """Each row that holds <unk>, with the characters that are to blame."""

    @cache
    def source_lacks(character: str) -> bool:
        return codec.misspells(codec.encode_sources([character])[0], [])

    @cache
    def target_lacks(character: str) -> bool:
        return codec.misspells([], codec.encode_targets([character])[0])

    blocks = iter_pairs(text, codec.direction.source_lang, codec.direction.target_lang)
    pairs = (pair for sources, targets in blocks for pair in zip(sources, targets, strict=True))
    for row, (source, target) in enumerate(pairs):
        # An accent that is written apart from its letter is no character of its own.
        characters = set(filter(source_lacks, set(unicodedata.normalize("NFC", source))))
        characters.update(filter(target_lacks, set(unicodedata.normalize("NFC", target))))
        if characters:
            yield row, characters
