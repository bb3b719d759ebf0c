"""Find the source and the target among the labels of a corpus: headers, keys, file endings or language tags.

`fit` ranks one label for one language, and `pick` chooses the best label for each.
"""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache

import langcodes

from hf_ka.data.job import Job
from hf_ka.data.report import Place, listed, option
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

_MAX_LABEL = 50  # characters; anything longer is a sentence
_SOURCE_WORDS = {"source", "src", "original", "input", "msgid"}
_TARGET_WORDS = {"target", "tgt", "trg", "translation", "translated", "reference", "ref", "output", "msgstr"}
_FILLER_WORDS = {"text", "texts", "sentence", "sentences", "segment", "string", "phrase"}
_COUNTERS = {"id", "no", "no."}  # Indonesian and Norwegian only where no other label is

# Columns in which each row says which languages its source and its target are in.
LANGUAGE_COLUMNS = [
    ("source_lang", "target_lang"),
    ("source_language", "target_language"),
    ("src_lang", "tgt_lang"),
    ("src_language", "tgt_language"),
    ("src_lang", "trg_lang"),
    ("src_language", "trg_language"),
]


class _LabelSide(IntEnum):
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


def _normalised(label: str) -> str:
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
def fit(label: str, lang: str, side: _LabelSide | None = None) -> Fit | None:
    """How well `label` fits `lang` on that side of a pair. None if it does not fit at all."""
    if not label.strip() or len(label) > _MAX_LABEL:
        return None

    code = language_in(label)
    is_same_language = code is not None and code == language_of(lang)
    if is_same_language or _normalised(label) == _normalised(lang):
        return _language_fit(label, lang)
    return _role_fit(label, side)


def means(label: str, lang: str) -> bool:
    """Whether `label` fits `lang` at all."""
    return fit(label, lang) is not None


def _language_fit(label: str, lang: str) -> Fit | None:
    """The fit of a label that names the right language, though perhaps in another script or region."""
    if _normalised(label) in _COUNTERS:
        return Fit.COUNTER
    if _normalised(label) == _normalised(lang):
        return Fit.EXACT

    name = _language_part(label)
    both_name_a_script = _script(name) and _script(lang)
    both_name_a_region = _region(name) and _region(lang)

    if both_name_a_script and _script(name) != _script(lang):
        return None
    if both_name_a_region:
        return Fit.SAME_REGION if _region(name) == _region(lang) else Fit.OTHER_REGION
    return Fit.SAME_REGION if both_name_a_script else Fit.SAME_LANGUAGE


def _role_fit(label: str, side: _LabelSide | None) -> Fit | None:
    """The fit of a label such as `source` or `text`."""
    words = set(_words(label))
    if not words:
        return None

    if words <= _FILLER_WORDS:
        if side is None:
            return Fit.ROLE
        return Fit.TEXT if side is _LabelSide.SOURCE else None

    role_words = _TARGET_WORDS if side is _LabelSide.TARGET else _SOURCE_WORDS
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
    return re.split(r"[-@ ()]+", _normalised(label))[1:]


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


def fits(label: str, job: Job) -> list[Fit | None]:
    """How well a label fits each of the job's languages."""
    if not job.is_parallel:
        return [fit(label, job.langs[0])]
    return [fit(label, lang, side) for lang, side in zip(job.langs, _LabelSide, strict=True)]


def names_a_language(label: str, job: Job) -> bool:
    """Whether a label means one of the job's languages by its code or its name, and not by a role such as `source`."""
    return any(rank is not None and rank < Fit.ROLE for rank in fits(label, job))


def pick(labels: Sequence[str], job: Job, *, remedy: str | None = None) -> list[int] | None:
    """The index of each language's label; None if one is absent, and an error if two fit equally well."""
    if job.columns:
        return _pick_by_name(labels, job)

    candidates = [_best_labels(labels, job, side) for side in range(len(job.langs))]
    if not all(candidates):
        return None

    if job.is_parallel:
        sources, targets = candidates
        _remove_taken(sources, targets)
        _remove_taken(targets, sources)
        if len(sources) == 1 and sources == targets:
            return None

    for lang, indices in zip(job.langs, candidates, strict=True):
        if len(indices) > 1:
            tied = listed([labels[index] for index in indices])
            remedy = remedy or f"Choose with {option('columns')}."
            raise HfKaError(f"In {job.report.name}, {lang or 'the text'!r} could be any of {tied}. {remedy}")
    return [indices[0] for indices in candidates]


def _best_labels(labels: Sequence[str], job: Job, side: int) -> list[int]:
    """The indices of the labels that fit one side best."""
    ranks = [fits(label, job)[side] for label in labels]
    best = min((rank for rank in ranks if rank is not None), default=None)
    if best is None:
        return []
    return [index for index, rank in enumerate(ranks) if rank == best]


def _remove_taken(settled: list[int], undecided: list[int]) -> None:
    """With en and en-GB asked for, en-GB's own column is no candidate for en."""
    if len(settled) == 1 and len(undecided) > 1 and settled[0] in undecided:
        undecided.remove(settled[0])


def _pick_by_name(labels: Sequence[str], job: Job) -> list[int] | None:
    picks = []
    for column in job.columns or ():
        found = [index for index, label in enumerate(labels) if label == column]
        if not found:
            found = [index for index, label in enumerate(labels) if _normalised(label) == _normalised(str(column))]
        if len(found) > 1:
            raise HfKaError(f"{job.report.name} has two columns named {column!r}. Rename one, or give their numbers.")
        picks += found

    return picks if len(picks) == len(job.langs) else None


def no_match(labels: Iterable[str], job: Job, what: str = "columns") -> HfKaError:
    """The error for a corpus whose labels are not those asked for."""
    wanted = " and ".join(repr(name or "text") for name in job.columns or job.langs)
    return HfKaError(
        f"{job.report.name} has nothing for {wanted}. Its {what} are {listed(list(labels))}. "
        f"Check the languages, or choose with {option('columns')}."
    )


def note_picks(labels: Sequence[str], job: Job, place: Place) -> None:
    """Record which labels were used, and remark on a region that is not the one asked for."""
    job.report.choose("columns", " -> ".join(labels))
    job.report.names_languages = all(names_a_language(label, job) for label in labels)
    for label, lang in zip(labels, job.langs, strict=True):
        if not job.columns and fit(label, lang) is Fit.OTHER_REGION:
            job.report.remark(f"{label} is read as {lang}", place)


def language_columns(labels: Sequence[str], picks: Sequence[int], job: Job) -> list[int] | None:
    """Where `source` and `target` were picked, the columns that say which languages those hold."""
    if job.columns or not job.is_parallel:
        return None

    source_fit = fit(labels[picks[0]], job.langs[0], _LabelSide.SOURCE)
    if source_fit is None or source_fit < Fit.ROLE:
        return None

    names = [label.strip().casefold().replace(" ", "_") for label in labels]
    for source_name, target_name in LANGUAGE_COLUMNS:
        if source_name in names and target_name in names:
            return [names.index(source_name), names.index(target_name)]
    return None


def oriented(values: Sequence[object], stated: Sequence[object], job: Job) -> Sequence[object] | None:
    """A row's two values in the direction asked for; None if its `stated` languages are others."""
    first, second = map(str, stated)
    source_lang, target_lang = job.langs

    if means(first, source_lang) and means(second, target_lang):
        return values
    if means(second, source_lang) and means(first, target_lang):
        return values[::-1]
    return None
