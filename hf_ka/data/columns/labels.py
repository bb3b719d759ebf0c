"""How well one label (a header, a key, a file ending or a language tag) means a language that was asked for."""

import re
from enum import IntEnum
from functools import lru_cache

import langcodes

from hf_ka.languages import language_of

_MAX_LABEL = 50  # characters; anything longer is a sentence
_SOURCE_WORDS = {"source", "src", "original", "input", "msgid"}
_TARGET_WORDS = {"target", "tgt", "trg", "translation", "translated", "reference", "ref", "output", "msgstr"}
_FILLER_WORDS = {"text", "texts", "sentence", "sentences", "segment", "string", "phrase"}
_COUNTERS = {"id", "no", "no."}  # Indonesian and Norwegian only where no other label is


class Side(IntEnum):
    """A side of a pair. Monolingual text has none."""

    SOURCE = 0
    TARGET = 1


class Fit(IntEnum):
    """How well a label fits a language. Less is better."""

    EXACT = 0
    SAME_REGION = 1
    SAME_LANGUAGE = 2
    OTHER_REGION = 3
    ROLE = 4  # `source` or `target`
    COUNTER = 5  # `id` or `no`, which more likely number the rows
    TEXT = 6  # `text` for a source, or `source` for monolingual text


def normalised(label: str) -> str:
    """A label with its case, spacing and underscores evened out."""
    return " ".join(label.split()).casefold().replace("_", "-")


@lru_cache(maxsize=4096)
def language_in(label: str) -> str | None:
    """The code of the language that a label names, as `de` for `German text`."""
    if len(label) > _MAX_LABEL:
        return None

    name = _language_part(label)
    first, *rest = re.split(r"[-_]", name)
    only_regions_follow = all(re.fullmatch(r"[A-Za-z]{2}|\d{3}", part) for part in rest)
    # Only scripts and regions may follow a code: `de_comment` is not the German side.
    if len(first) <= 3 and not only_regions_follow and _script(name) is None:
        return None
    return language_of(name)


@lru_cache(maxsize=4096)
def fit(label: str, lang: str, side: Side | None = None) -> Fit | None:
    """How well `label` fits `lang` on that side of a pair. None if it does not fit at all."""
    if not label.strip() or len(label) > _MAX_LABEL:
        return None

    code = language_in(label)
    is_same_language = code is not None and code == language_of(lang)
    if is_same_language or normalised(label) == normalised(lang):
        return _language_fit(label, lang)
    return _role_fit(label, side)


def means(label: str, lang: str) -> bool:
    """Whether `label` fits `lang` at all."""
    return fit(label, lang) is not None


def _language_fit(label: str, lang: str) -> Fit | None:
    """The fit of a label that names the right language, though perhaps in another script or region."""
    if normalised(label) in _COUNTERS:
        return Fit.COUNTER
    if normalised(label) == normalised(lang):
        return Fit.EXACT

    name = _language_part(label)
    both_name_a_script = _script(name) and _script(lang)
    both_name_a_region = _region(name) and _region(lang)

    if both_name_a_script and _script(name) != _script(lang):
        return None
    if both_name_a_region:
        return Fit.SAME_REGION if _region(name) == _region(lang) else Fit.OTHER_REGION
    return Fit.SAME_REGION if both_name_a_script else Fit.SAME_LANGUAGE


def _role_fit(label: str, side: Side | None) -> Fit | None:
    """The fit of a label such as `source` or `text`."""
    words = set(_words(label))
    if not words:
        return None

    if words <= _FILLER_WORDS:
        if side is None:
            return Fit.ROLE
        return Fit.TEXT if side is Side.SOURCE else None

    role_words = _TARGET_WORDS if side is Side.TARGET else _SOURCE_WORDS
    if words - _FILLER_WORDS <= role_words:
        return Fit.TEXT if side is None else Fit.ROLE
    return None


def _words(label: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=Text|Sentence)", " ", label)  # as in sourceText
    return re.findall(r"[^\s_:*()\[\]-]+", spaced.casefold())


@lru_cache(maxsize=4096)
def _language_part(label: str) -> str:
    """`en` for `source_text_en`, `English` for `English sentence`."""
    words = _words(label)
    rest = [word for word in words if word not in _FILLER_WORDS | _SOURCE_WORDS | _TARGET_WORDS]
    if rest == words and language_of(label):
        return label.strip()

    begins_with_code = bool(rest) and len(rest[0]) <= 3
    return "-".join(rest) if begins_with_code else " ".join(rest)


def _subtags(label: str) -> list[str]:
    """What follows the language in a label."""
    return re.split(r"[-@ ()]+", normalised(label))[1:]


def _region(label: str) -> str | None:
    for subtag in _subtags(label):
        if len(subtag) == 2 and subtag != "xx":  # mBART writes en_XX for no region
            return subtag.upper()
    return None


def _script(label: str) -> str | None:
    for subtag in _subtags(label):
        if len(subtag) == 4 and langcodes.tag_is_valid(f"und-{subtag.title()}"):
            return subtag.title()

    region = _region(label)
    if region and language_of(label) == "zh":
        return "Hant" if region in ("TW", "HK", "MO") else "Hans"
    return None
