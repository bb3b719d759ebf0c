"""Sides of a pair that are objects with a language and a text, such as {"lang": "de", "text": "Hund"}."""

from collections.abc import Mapping
from dataclasses import dataclass

from hf_ka.languages import language_of

# In lower case and without separators.
_TEXT_KEYS = ("text", "value", "content", "sentence", "segment", "string", "translation")
_LANGUAGE_KEYS = ("lang", "language", "locale", "langcode", "languagecode", "code")


@dataclass(frozen=True)
class LabelledText:
    lang: str
    text: object


def text_key_of(value: object) -> str | None:
    """The key under which an object keeps its text."""
    return _key_among(value, _TEXT_KEYS)


def own_side(value: object) -> LabelledText | None:
    """The language and the text that an object states."""
    language_key = _key_among(value, _LANGUAGE_KEYS)
    text_key = text_key_of(value) if language_key else None
    if isinstance(value, Mapping) and text_key and language_of(value[language_key] or ""):
        return LabelledText(value[language_key], value[text_key])
    return None


def sides_in(value: object) -> list[LabelledText]:
    """The sides that a value is, or lists. A sentence that holds its translations is a whole record, and no side."""
    sides = []
    for item in value if isinstance(value, list) else [value]:
        side = own_side(item)
        if side and not holds_sides(item):
            sides.append(side)
    return sides


def holds_sides(value: object) -> bool:
    """Whether a member of an object is a side or a list of sides."""
    return isinstance(value, Mapping) and any(map(sides_in, value.values()))


def _key_among(value: object, names: tuple[str, ...]) -> str | None:
    """The key that has the first of `names` to occur, however it is spelled, and that holds text or null."""
    if not isinstance(value, Mapping):
        return None

    keys = {}
    for key, member in value.items():
        if member is None or isinstance(member, str):
            keys[key.lower().replace("-", "").replace("_", "")] = key
    return next((keys[name] for name in names if name in keys), None)
