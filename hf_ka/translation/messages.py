"""What a program's messages need beyond other text: one accelerator, and no full stop that the source lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import regex

from hf_ka.translation.doubts import Translation
from hf_ka.translation.masking import Speller
from hf_ka.translation.placeholders import find_placeholders
from hf_ka.translation.sentences import without_added_stop
from hf_ka.translation.translator import TextTranslator

_MARKED_WORD = regex.compile(r"(?<![\w&])(?P<left>\p{L}*)(?P<mark>[&_])(?P<right>[\p{L}\d]+)(?![\w&(=;])")
_KEY_LETTER = regex.compile(r"[A-Za-z0-9\p{Cyrillic}\p{Greek}]")
_LABEL_END = regex.compile(r"(?r)[\s.…:：]*$")
_MOST_LABEL_WORDS = 4
_SHORTEST_WORD = 3


@dataclass(frozen=True)
class _Accelerator:
    place: int
    mark: str
    key: str


def translate_messages(translator: TextTranslator, messages: Sequence[str]) -> list[Translation]:
    accelerators = [_find_accelerator(message, translator.speller) for message in messages]
    sources = [
        message[: one.place] + message[one.place + 1 :] if one else message
        for message, one in zip(messages, accelerators, strict=True)
    ]

    translations = []
    for source, accelerator, translation in zip(sources, accelerators, translator.translate(sources), strict=True):
        text = without_added_stop(source, translation.text)
        translations.append(replace(translation, text=_with_accelerator(text, accelerator) if accelerator else text))
    return translations


def _find_accelerator(message: str, speller: Speller) -> _Accelerator | None:
    """The mark in `E&xit` or `Close _window`. A message has at most one."""
    words = list(_MARKED_WORD.finditer(message))
    spans = find_placeholders(message) if words else []

    def is_in_a_placeholder(word: regex.Match[str]) -> bool:
        """`Pre_ferences` looks like one by itself."""
        return any(span.start <= word.start("mark") < span.end and span.text != word[0] for span in spans)

    marked = [word for word in words if not is_in_a_placeholder(word) and _is_accelerator(word, message, speller)]
    if len(marked) != 1:
        return None
    return _Accelerator(marked[0].start("mark"), marked[0]["mark"], marked[0]["right"][0])


def _is_accelerator(word: regex.Match[str], message: str, speller: Speller) -> bool:
    left, right = word["left"], word["right"]
    if not left:
        return True
    if word["mark"] == "&":
        is_a_word = len(left + right) > _SHORTEST_WORD and speller.is_word((left + right).lower())
        return is_a_word or not right.isupper()  # E&XIT has one, and R&D has none

    # Inside a word, an underscore is more often an identifier's.
    if not right.islower() or not right.isalpha():
        return False
    if left.istitle() and len(message.split()) <= _MOST_LABEL_WORDS:
        return True
    are_two_words = all(len(half) >= _SHORTEST_WORD and speller.is_word(half.lower()) for half in (left, right))
    return message[0].isupper() and speller.is_word((left + right).lower()) and not are_two_words


def _with_accelerator(text: str, accelerator: _Accelerator) -> str:
    """Before the source's key if the text has it, best at the start of a word, and else before its first letter."""
    taken = {place for span in find_placeholders(text) for place in range(span.start, span.end)}
    places = [letter.start() for letter in _KEY_LETTER.finditer(text) if letter.start() not in taken]
    if not places:  # as in Chinese and Japanese programs
        return _LABEL_END.sub(lambda end: f"({accelerator.mark}{accelerator.key.upper()}){end[0]}", text, count=1)

    def drawback(place: int) -> tuple[bool, bool, bool]:
        return text[place].lower() != accelerator.key.lower(), text[place].isdigit(), text[:place][-1:].isalnum()

    place = min(places, key=drawback)
    return text[:place] + accelerator.mark + text[place:]
