"""Set Arabic, Hebrew and the like in a page that runs from left to right."""

from collections.abc import Sequence

import regex

_LETTER = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_ANY_LETTER = regex.compile(_LETTER)
_WORD = rf"▁?{_LETTER}(?:{_LETTER}|[\p{{Mark}}\p{{Join_Control}}])*"  # or a piece, with its mark
_PHRASE = regex.compile(rf"({_WORD}(?:[ _-]{_WORD})*)")
_MARKUP = regex.compile(r"(</?[A-Za-z][^<>]*>|&#?[A-Za-z0-9]+;|%(?:\(\w+\))?[sd])")  # a tag, entity or placeholder


def is_mostly_right_to_left(sentences: Sequence[str]) -> bool:
    return sum(bool(_ANY_LETTER.search(sentence)) for sentence in sentences) > len(sentences) / 2


def direction(sentence: str, language_is_right_to_left: bool) -> str:
    """The value of `dir`. A browser goes by the first letter, which is wrong where Arabic begins with a tag or name."""
    return "rtl" if language_is_right_to_left and _ANY_LETTER.search(sentence) else "auto"


def split_at_phrases(text: str) -> list[str]:
    """Every second part is a right-to-left phrase. Unless it is isolated, it drags the figures after it leftwards."""
    return _PHRASE.split(text)


def split_at_markup(sentence: str) -> list[str]:
    """Every second part is markup. Unless it is isolated, right-to-left text turns `</b>` into `<b/>`."""
    return _MARKUP.split(sentence) if _ANY_LETTER.search(sentence) else [sentence]
