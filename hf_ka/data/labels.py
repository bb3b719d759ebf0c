"""Which of a corpus's labels (headers, keys, file endings, language tags) mean the languages asked for."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import langcodes

from hf_ka.data.job import Job, listed, option
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

_SOURCE = {"source", "src", "original", "input", "msgid"}
_TARGET = {"target", "tgt", "trg", "translation", "translated", "reference", "ref", "output", "msgstr"}
_FILLERS = {"text", "texts", "sentence", "sentences", "segment", "string", "phrase"}
_COUNTERS = {"id", "no", "no."}  # Indonesian and Norwegian only where no other label is
_STATED = [
    (f"{source}_{word}", f"{target}_{word}")
    for source, target in (("source", "target"), ("src", "tgt"), ("src", "trg"))
    for word in ("lang", "language")
]

# How well a label fits a language; less is better.
EXACT, SAME_REGION, SAME_LANGUAGE, OTHER_REGION, ROLE, COUNTER, TEXT = range(7)


def _plain(label: str) -> str:
    return " ".join(label.split()).casefold().replace("_", "-")


def _variety(label: str) -> tuple[str | None, str | None]:
    """The script and the region, where a label goes beyond the language."""
    parts = re.split(r"[-@ ()]+", _plain(label))[1:]
    region = next((part.upper() for part in parts if len(part) == 2 and part != "xx"), None)
    scripts = (part.title() for part in parts if len(part) == 4)
    script = next((script for script in scripts if langcodes.tag_is_valid(f"und-{script}")), None)
    if region and not script and language_of(label) == "zh":
        script = "Hant" if region in ("TW", "HK", "MO") else "Hans"
    return script, region


def _words(label: str) -> list[str]:
    return re.findall(r"[^\s_:*()\[\]-]+", re.sub(r"(?<=[a-z])(?=Text|Sentence)", " ", label).casefold())


@lru_cache(maxsize=4096)
def _core(label: str) -> str:
    """`en` for `source_text_en`, `English` for `English sentence`."""
    words = _words(label)
    rest = [word for word in words if word not in _FILLERS | _SOURCE | _TARGET]
    if rest == words and language_of(label):
        return label.strip()
    # Only scripts and regions may follow a code: `de_comment` is not the German side.
    return "-".join(rest) if rest and len(rest[0]) <= 3 else " ".join(rest)


@lru_cache(maxsize=4096)
def language_in(label: str) -> str | None:
    if len(label) > 50:
        return None
    core = _core(label)
    first, *rest = re.split(r"[-_]", core)
    if len(first) <= 3 and any(not re.fullmatch(r"[A-Za-z]{2}|\d{3}", part) for part in rest):
        return language_of(core) if _variety(core)[0] else None
    return language_of(core)


@lru_cache(maxsize=4096)
def fit(label: str, lang: str, side: int | None) -> int | None:
    """`side` is 0 for the source, 1 for the target and None for monolingual text."""
    if not label.strip() or len(label) > 50:
        return None
    code = language_in(label)
    if _plain(label) == _plain(lang) or (code and code == language_of(lang)):
        if _plain(label) in _COUNTERS:
            return COUNTER
        if _plain(label) == _plain(lang):
            return EXACT
        (script, region), (wanted_script, wanted_region) = _variety(_core(label)), _variety(lang)
        if script and wanted_script and script != wanted_script:
            return None
        if region and wanted_region:
            return SAME_REGION if region == wanted_region else OTHER_REGION
        return SAME_REGION if script and wanted_script else SAME_LANGUAGE
    words = set(_words(label))
    if words and words <= _FILLERS:
        return {None: ROLE, 0: TEXT}.get(side)
    roles = _TARGET if side == 1 else _SOURCE
    return (TEXT if side is None else ROLE) if words and words - _FILLERS <= roles else None


def fits(label: str, job: Job) -> list[int | None]:
    return [fit(label, lang, side if len(job.langs) == 2 else None) for side, lang in enumerate(job.langs)]


def _named(labels: Sequence[str], job: Job) -> list[int] | None:
    picks = []
    for column in job.columns or ():
        exact = [index for index, label in enumerate(labels) if label == column]
        found = exact or [index for index, label in enumerate(labels) if _plain(label) == _plain(str(column))]
        if len(found) > 1:
            raise HfKaError(f"{job.report.name} has two columns named {column!r}. Rename one, or give their numbers.")
        picks += found
    return picks if len(picks) == len(job.langs) else None


def pick(labels: Sequence[str], job: Job, *, remedy: str | None = None) -> list[int] | None:
    """The index of each language's label; None if one is absent, and an error if two fit equally well."""
    if job.columns:
        return _named(labels, job)
    table = [fits(label, job) for label in labels]
    tied = []
    for side in range(len(job.langs)):
        ranks = {index: rank for index, row in enumerate(table) if (rank := row[side]) is not None}
        if not ranks:
            return None
        tied.append([index for index, rank in ranks.items() if rank == min(ranks.values())])
    if len(tied) == 2:
        # With en and en-GB asked for, en-GB's own column is no candidate for en.
        for one, other in (tied, tied[::-1]):
            if len(one) == 1 and len(other) > 1 and one[0] in other:
                other.remove(one[0])
        if tied[0] == tied[1] and len(tied[0]) == 1:
            return None
    for lang, found in zip(job.langs, tied, strict=True):
        if len(found) > 1:
            raise HfKaError(
                f"In {job.report.name}, {lang or 'the text'!r} could be any of {listed([labels[i] for i in found])}. "
                + (remedy or f"Choose with {option('columns')}.")
            )
    return [found[0] for found in tied]


def no_match(labels: Iterable[str], job: Job, what: str = "columns") -> HfKaError:
    wanted = " and ".join(repr(name or "text") for name in job.columns or job.langs)
    return HfKaError(
        f"{job.report.name} has nothing for {wanted}. Its {what} are {listed(list(labels))}. "
        f"Check the languages, or choose with {option('columns')}."
    )


def note_picks(labels: Sequence[str], job: Job, place: int) -> None:
    """Record which labels were used, and remark on a region that is not the one asked for."""
    job.report.choose("columns", " -> ".join(labels))
    for label, lang in zip(labels, job.langs, strict=True):
        if not job.columns and fit(label, lang, None) == OTHER_REGION:
            job.report.remark(f"{label} is read as {lang}", place)


def stated_languages(labels: Sequence[str], picks: Sequence[int], job: Job) -> list[int] | None:
    """Where `source` and `target` were picked, the columns that say which languages those hold."""
    if job.columns or len(picks) != 2 or (fits(labels[picks[0]], job)[0] or 0) < ROLE:
        return None
    names = [label.strip().casefold().replace(" ", "_") for label in labels]
    return next(([names.index(name) for name in pair] for pair in _STATED if set(pair) <= set(names)), None)


def oriented(values: Sequence[object], stated: Sequence[object], job: Job) -> Sequence[object] | None:
    """A row's two values in the direction asked for; None if it says that it is in other languages."""
    for step in (1, -1):
        if all(fit(str(label), lang, None) is not None for label, lang in zip(stated[::step], job.langs, strict=True)):
            return values[::step]
    return None
