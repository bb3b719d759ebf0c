"""Language codes and names: `de`, `de-DE`, `deu_Latn` and `German` are one language."""

import re
from functools import lru_cache

import langcodes

from hf_ka.errors import HfKaError

# Model makers and corpora spell these differently.
_ALIASES = {"nb": "no", "cmn": "zh", "iw": "he"}
# A German spreadsheet says `Englisch`. A language's name for itself always counts.
_NAMED_IN = ("en", "de", "fr", "es", "it", "pt", "nl", "pl", "cs", "sv", "tr", "ru", "uk", "ar", "ja", "zh", "ko")


@lru_cache(maxsize=4096)
def language_of(label: str) -> str | None:
    """The shortest code of the language that `label` spells, or None."""
    label = " ".join(label.split())
    if not label or not label.isprintable():
        return None
    if match := re.fullmatch(r"([A-Za-z]{2,3})(?:[-_@.][\w@.-]+)?", label):
        code = match[1].lower()
        if langcodes.tag_is_valid(code):
            code = langcodes.standardize_tag(code, macro=True).split("-")[0]
            return None if code == "und" else _ALIASES.get(code, code)
    bare = re.sub(r"\s*\(.*\)$", "", label)
    for within in ("en", None):
        try:
            found = langcodes.find_name("language", bare, within)
        except LookupError:
            continue
        # find_name also accepts a text that merely begins with a name.
        names = (found.language_name(written_in) for written_in in (found.language or "en", *_NAMED_IN))
        if found.language and any(bare.casefold() == name.casefold() for name in names):
            return language_of(found.language)
    return None


def same_language(one: str, other: str) -> bool:
    return one.casefold() == other.casefold() or (language_of(one) or 0) == language_of(other)


def english_name(label: str) -> str:
    """`German` for `de`; the label itself where it names no known language."""
    code = language_of(label)
    return langcodes.Language.get(code).language_name("en") if code else label


def pair_name(source_lang: str, target_lang: str) -> str:
    """`en-de`, or `en:pt-BR` where a code holds a dash itself."""
    return f"{source_lang}{':' if '-' in source_lang + target_lang else '-'}{target_lang}"


def split_pair(pair: str) -> tuple[str, str]:
    parts = pair.split(":" if ":" in pair else "-")
    if len(parts) != 2 or not all(parts):
        raise HfKaError(f"{pair!r} is not a language pair. Write it as en-de, or as en:pt-BR if a code has a dash.")
    return parts[0], parts[1]
