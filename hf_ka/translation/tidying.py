"""Spell a text as models have met it, without escapes and invisible hyphens, and escape its translation likewise."""

import html

import regex

from hf_ka.translation.placeholders import (
    find_placeholders,
    outside_placeholders,
    tag_name,
    tag_pairs,
    without_placeholders,
)

_ENTITY = regex.compile(r"&(?:amp;)*(?P<name>#?[A-Za-z0-9]+);")
_APOSTROPHES = "'’‘ʼ´`"
_INVISIBLE = regex.compile(r"\N{SOFT HYPHEN}|(?<=\p{Latin})[\N{ZERO WIDTH SPACE}\N{WORD JOINER}\uFEFF](?=\p{Latin})")
# Android's `isn\'t` and Java's `isn''t`. A program needs the translation's apostrophes escaped likewise.
_ESCAPED_APOSTROPHE = regex.compile(r"(?<=\p{L})(?:\\'|'')(?=\p{L})")
_XML_ENTITY = regex.compile(r"&(?:amp|lt|gt);")
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;"})


def tidied(text: str) -> str:
    """The text for the model."""
    text = _with_entities_read(_INVISIBLE.sub("", text))
    escape = _ESCAPED_APOSTROPHE.search(text)
    return outside_placeholders(text, lambda words: words.replace(escape[0], "'")) if escape else text


def escaped_like(text: str, translation: str) -> str:
    """The translation with the text's escapes. In XML, a model's "Drag & Drop" would be an error."""
    if escape := _ESCAPED_APOSTROPHE.search(text):
        translation = outside_placeholders(translation, lambda words: words.replace("'", escape[0]))
    if _has_bare_markup(translation) and _is_xml(text):
        translation = outside_placeholders(translation, lambda words: words.translate(_XML_ESCAPES))
    return translation


def _is_xml(text: str) -> bool:
    has_element = any(tag_name(opening) for opening, _ in tag_pairs(find_placeholders(text)))
    return (has_element or _XML_ENTITY.search(text) is not None) and not _has_bare_markup(text)


def _has_bare_markup(text: str) -> bool:
    return not {"&", "<"}.isdisjoint(without_placeholders(text))


def _with_entities_read(text: str) -> str:
    """Those for letters and apostrophes. `&amp;`, `&lt;` and any entity inside a tag or an address stay."""
    if "&" not in text:
        return text
    on_their_own = {span.start for span in find_placeholders(text)}

    def read(entity: regex.Match[str]) -> str:
        character = html.unescape(f"&{entity['name']};")
        if entity.start() not in on_their_own or len(character) != 1:
            return entity[0]
        if character == "\N{SOFT HYPHEN}":
            return ""
        if character in _APOSTROPHES:
            follows_a_word = text[: entity.start()][-1:].isalnum()
            is_inside_a_word = follows_a_word and text[entity.end() :][:1].isalpha()
            # Elsewhere it may be one of a pair of quotes, which stay as they are written.
            is_possessive = text[: entity.start()].endswith("s") and f" {entity[0]}" not in f" {text}"
            return "'" if is_inside_a_word or is_possessive else entity[0]
        return character if character.isalpha() else entity[0]

    return _ENTITY.sub(read, text)
