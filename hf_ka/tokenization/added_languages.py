"""What a surgery leaves on record about its new languages, so that a later surgery spares them.

Their pieces' scores come from another vocabulary, so the tokenizer alone cannot tell how much each is needed.
The record is kept in tokenizer_config.json, which stock transformers carries along through any training.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from transformers import PreTrainedTokenizerBase

from hf_ka.models.varieties import same_variety
from hf_ka.tokenization.segmenters import count_pieces
from hf_ka.tokenization.tables import PairSide, TableEdit
from hf_ka.tokenization.texts import LanguageText

CONFIG_KEY = "hf_ka_added_languages"
MIN_SCRIPT_SHARE = 0.05  # of a language's letters; a rarer script is that of foreign names
_LAST_LATIN = 0x24F  # up to here lie `º` and `µ` too, and the characters by which byte-level BPE writes its bytes


class _StoredLanguage(TypedDict):
    language: str
    side: str
    alphabet: str
    pieces: str  # with a space between them, which no piece has


@dataclass(frozen=True)
class AddedLanguage:
    """A language that an earlier surgery gave its pieces."""

    language: str
    side: PairSide
    alphabet: frozenset[str]  # its characters, apart from the letters of foreign names
    pieces: frozenset[str]  # those that its text used, old and new


def read_added_languages(tokenizer: PreTrainedTokenizerBase) -> list[AddedLanguage]:
    records: list[_StoredLanguage] = tokenizer.init_kwargs.get(CONFIG_KEY, [])
    return [
        AddedLanguage(
            one["language"], PairSide(one["side"]), frozenset(one["alphabet"]), frozenset(one["pieces"].split(" "))
        )
        for one in records
    ]


def record_added_languages(
    tokenizer: PreTrainedTokenizerBase,
    earlier: Sequence[AddedLanguage],
    texts: Sequence[LanguageText],
    edits: Sequence[TableEdit],
) -> None:
    """Put this surgery's new languages on record in the new tokenizer, after those of the surgeries before it."""
    records = []
    for edit in edits:
        new_texts = [text for text in texts if text.is_new and text.side in edit.table.segmenters]
        languages = [one for one in earlier if one.side in edit.table.segmenters and not _is_among(one, new_texts)]
        languages += [_added_language(text, edit) for text in new_texts]

        for one in languages:
            pieces = " ".join(sorted(one.pieces & edit.new_ids.keys()))
            alphabet = "".join(sorted(one.alphabet))
            records.append(
                _StoredLanguage(language=one.language, side=one.side.value, alphabet=alphabet, pieces=pieces)
            )

    if records:
        tokenizer.init_kwargs[CONFIG_KEY] = records


def _is_among(language: AddedLanguage, texts: Sequence[LanguageText]) -> bool:
    return any(text.side == language.side and same_variety(text.language, language.language) for text in texts)


def _added_language(text: LanguageText, edit: TableEdit) -> AddedLanguage:
    counts = count_pieces(edit.new_segmenters[text.side], text.sample_batches()).pieces
    reserved = edit.table.segmenters[text.side].reserved
    used = {piece: count for piece, count in counts.items() if piece not in reserved}

    characters = Counter[str]()
    for piece, count in used.items():
        for character in piece:
            characters[character] += count
    return AddedLanguage(text.language, text.side, _own_characters(characters), frozenset(used))


def _own_characters(counts: Counter[str]) -> frozenset[str]:
    """Russian text has Latin names, but that should not keep a later surgery from adding Polish pieces."""
    by_script = Counter[str]()
    for character, count in counts.items():
        if character.isalpha():
            by_script[_script_of(character)] += count

    own_scripts = {script for script, count in by_script.items() if count >= MIN_SCRIPT_SHARE * by_script.total()}
    return frozenset(
        character for character in counts if not character.isalpha() or _script_of(character) in own_scripts
    )


def _script_of(letter: str) -> str:
    """The first word of its name, such as CYRILLIC."""
    if ord(letter) <= _LAST_LATIN:
        return "LATIN"
    return unicodedata.name(letter, "").partition(" ")[0]
