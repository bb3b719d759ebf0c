"""Language codes and names: `de`, `de-DE`, `deu_Latn` and `German` are one language."""

import re
from functools import lru_cache

import langcodes

from hf_ka.errors import HfKaError

# Model makers and corpora spell these differently.
_ALIASES = {"nb": "no", "cmn": "zh", "iw": "he"}
# The languages in which a name is understood: a German spreadsheet says `Englisch`.
_NAMED_IN = ("en", "de", "fr", "es", "it", "pt", "nl", "pl", "cs", "sv", "tr", "ru", "uk", "ar", "ja", "zh", "ko")

# A code, and perhaps a region, a script or an encoding after it: `pt-BR`, `deu_Latn`, `sr@latin`, `de.UTF-8`.
_CODE = re.compile(r"(?P<language>[A-Za-z]{2,3})(?:[-_@.][\w@.-]+)?")
# The end of a name such as `Portuguese (Brazil)`.
_REMARK_IN_BRACKETS = re.compile(r"\s*\(.*\)$")


@lru_cache(maxsize=4096)
def language_of(label: str) -> str | None:
    """The shortest code of the language that `label` spells, as a code or as a name. None if it spells none."""
    label = " ".join(label.split())
    if not label or not label.isprintable():
        return None

    match = _CODE.fullmatch(label)
    if match and langcodes.tag_is_valid(match["language"].lower()):
        return _shortest_code(match["language"].lower())

    code = _code_of_name(_REMARK_IN_BRACKETS.sub("", label))
    return language_of(code) if code else None


def _shortest_code(valid_code: str) -> str | None:
    code = langcodes.standardize_tag(valid_code, macro=True).split("-")[0]
    if code == "und":  # the code for an undetermined language
        return None
    return _ALIASES.get(code, code)


def _code_of_name(name: str) -> str | None:
    """The code of the language with exactly this name. English names are tried first, and then all the others."""
    for searched_language in ("en", None):
        try:
            found = langcodes.find_name("language", name, searched_language)
        except LookupError:
            continue
        if not found.language:
            continue

        # find_name also accepts a text that merely begins with a name. A language's name for itself always counts.
        known_names = (found.language_name(written_in) for written_in in (found.language, *_NAMED_IN))
        if any(name.casefold() == known.casefold() for known in known_names):
            return found.language
    return None


def same_language(one: str, other: str) -> bool:
    """Whether two labels spell one language. A label of no known language matches only itself."""
    if one.casefold() == other.casefold():
        return True
    language = language_of(one)
    return language is not None and language == language_of(other)


def language_tag(label: str) -> str:
    """`pt-BR` for `pt_BR`, and `de` for `German` or `deu_Latn`: what a file's header wants."""
    is_code = label[:2].islower() and len(re.split("[-_]", label)[0]) == 2
    return label.replace("_", "-") if is_code else language_of(label) or label


def english_name(label: str) -> str:
    """`German` for `de`; the label itself where it names no known language."""
    code = language_of(label)
    return langcodes.Language.get(code).language_name("en") if code else label


def pair_name(source_lang: str, target_lang: str) -> str:
    """`en-de`, or `en:pt-BR` where a code holds a dash itself."""
    separator = ":" if "-" in source_lang or "-" in target_lang else "-"
    return f"{source_lang}{separator}{target_lang}"


def split_pair(pair: str) -> tuple[str, str]:
    """The source and the target language of a pair's name; the reverse of `pair_name`."""
    separator = ":" if ":" in pair else "-"
    parts = pair.split(separator)
    if len(parts) != 2 or not all(parts):
        raise HfKaError(f"{pair!r} is not a language pair. Write it as en-de, or as en:pt-BR if a code has a dash.")
    return parts[0], parts[1]


def pair_of(set_name: str) -> str:
    """`en-de`, of a set that is named `en-de`, or `en-de/news` where the pair has several."""
    return set_name.partition("/")[0]


def languages_of(set_name: str) -> tuple[str, str]:
    """The source and the target language of a set."""
    return split_pair(pair_of(set_name))
