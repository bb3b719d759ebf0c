"""The layout of a table: where its header puts the languages, or that two bare columns are a source and a target."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import langcodes

from hf_ka.data.columns.headers import filled, find_header, labels_of, numbered_columns, remark_read_as_text, width_of
from hf_ka.data.columns.labels import language_in
from hf_ka.data.columns.picking import fits, language_columns, names_a_language, no_match, note_picks
from hf_ka.data.job import Job, Row
from hf_ka.data.report import listed, logger, option
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

_LANGUAGE_CODE = re.compile(r"[A-Za-z]{2,3}([-_].*)?")
_LICENCE_NOTICE = re.compile(
    r"\b(CC|ODC)[- ]?(BY|0)\b|creative ?commons|public domain|\battribution:|\blicen[cs]ed?\b|\bcopyright\b|©"
    r"|^\s*(MIT|Apache|BSD|[AL]?GPL|GFDL|ODbL)[-\sv\d.]*$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    """Where a table keeps its text. Columns count from 0."""

    picks: list[int]  # the column of each language
    width: int
    header: Row | None = None
    language_columns: list[int] | None = None  # where each row states its two languages


def commonest(numbers: Iterable[int]) -> int:
    """The number that occurs most often, or 0 if there is none."""
    counts = Counter(numbers)
    return counts.most_common(1)[0][0] if counts else 0


def find_layout(sample: Sequence[Row], job: Job) -> Layout:
    """The layout of a table that begins with `sample`, or an error that says what is ambiguous."""
    found = find_header(sample, job)
    if found:
        header, picks = found
        place, cells = header
        labels = labels_of(cells)
        note_picks([labels[index] for index in picks], job, place)
        return Layout(picks, width_of(cells), header, language_columns(labels, picks, job))

    numbered = numbered_columns(job)
    if numbered:
        usual_width = commonest(len(cells) for _, cells in sample)
        layout = Layout(numbered, max(usual_width, max(numbered) + 1))
    else:
        layout = _headerless_layout(sample, job)

    numbers = " -> ".join(str(index + 1) for index in layout.picks)
    job.report.choose("columns", f"{numbers} (no header)")
    return layout


def _headerless_layout(sample: Sequence[Row], job: Job) -> Layout:
    """Without a header, a table must have one column for each language, and no other but a licence notice."""
    full_rows = [(place, cells) for place, cells in sample if len(filled(cells)) >= len(job.langs)]
    width = commonest(width_of(cells) for _, cells in full_rows)
    typical_rows = [(place, cells) for place, cells in full_rows if width_of(cells) == width]

    picks = _used_columns(typical_rows)
    may_have_notices = len(picks) > len(job.langs)
    notices = _licence_columns(typical_rows, picks) if may_have_notices else []
    picks = [index for index in picks if index not in notices]
    for index in notices:
        job.report.choose("ignored", f"column {index + 1}, a licence notice")

    _, first_cells = (typical_rows or sample)[0]
    first_row = [label for index, label in enumerate(labels_of(first_cells)) if label and index not in notices]
    if job.columns:
        raise no_match(first_row, job)
    if _is_header_for_other_languages(first_row, job):
        raise HfKaError(f"{no_match(first_row, job)} If that row is text and not a header, give the columns' numbers.")

    if len(picks) != len(job.langs):
        found = f"{len(picks)} columns" if picks else "only one column"
        raise HfKaError(
            f"{job.report.name} has {found} and no header that names the languages; it begins {listed(first_row)}. "
            f"Choose by name or number with {option('columns')}, or set {option('delimiter')}."
        )

    _refuse_column_of_numbers(typical_rows, picks, job)
    _remark_on_possible_header(first_row, typical_rows, picks[0], job)
    if job.is_parallel:
        logger.info(f"{job.report.name} has no header, so its columns are read as {' and '.join(job.langs)}.")
    return Layout(picks, width)


def _used_columns(rows: Sequence[Row]) -> list[int]:
    used: set[int] = set()
    for _, cells in rows:
        used.update(filled(cells))
    return sorted(used)


def _licence_columns(rows: Sequence[Row], columns: list[int]) -> list[int]:
    """The columns that credit the authors in nearly every row, as flash cards made from Tatoeba do."""

    def holds_notices(index: int) -> bool:
        notices = [cells for _, cells in rows if _LICENCE_NOTICE.search(str(cells[index]))]
        return len(notices) >= 0.9 * len(rows)

    return [index for index in columns if holds_notices(index)]


def _is_language(label: str) -> bool:
    """Most three-letter words are the code of some language, so only the widely used ones count."""
    return len(language_in(label) or "") == 2


def _is_header_for_other_languages(labels: Sequence[str], job: Job) -> bool:
    """Whether a row names only one of the languages asked for, or nothing but languages."""
    if _translates_a_language_name(labels, job):
        return False

    if any(names_a_language(label, job) for label in labels):
        return True
    return len(labels) > 1 and all(map(_is_language, labels))


def _translates_a_language_name(labels: Sequence[str], job: Job) -> bool:
    """`English, Englisch` names one language twice, so it is an entry of a word list and no header."""
    if len(labels) != 2 or not job.is_parallel or any(_LANGUAGE_CODE.fullmatch(label) for label in labels):
        return False

    code = language_of(labels[0]) or language_of(labels[1])
    if code is None:
        return False

    def names_it(label: str, written_in: str) -> bool:
        name = langcodes.Language.get(code).language_name(language_of(written_in) or "en")
        return language_of(label) == code or label.casefold() == name.casefold()

    return all(map(names_it, labels, job.langs))


def _refuse_column_of_numbers(rows: Sequence[Row], picks: list[int], job: Job) -> None:
    """Numbered sentences have two columns too."""

    def holds_only_numbers(index: int) -> bool:
        return all(re.fullmatch(r"[\d.,\s]+", str(cells[index])) for _, cells in rows[1:])

    numeric = [index for index in picks if holds_only_numbers(index)]
    if len(rows) > 2 and 0 < len(numeric) < len(picks):
        raise HfKaError(
            f"Column {numeric[0] + 1} of {job.report.name} holds only numbers, so it is no language. "
            f"If it is text after all, say so with {option('columns')}."
        )


def _remark_on_possible_header(first_row: Sequence[str], rows: Sequence[Row], column: int, job: Job) -> None:
    """A row with a role such as `source`, or of single words above sentences, may be a header that we do not know."""
    word_counts = [len(str(cells[column]).split()) for _, cells in rows[1:]]
    sentences_follow = bool(word_counts) and median(word_counts) > 2
    looks_like_names = all(re.fullmatch(r"[\w-]+( [\w-]+)?", label) for label in first_row)
    names_a_role = any(_names_a_role(label, job) for label in first_row)

    if names_a_role or (sentences_follow and looks_like_names):
        place, _ = rows[0]
        remark_read_as_text(first_row, place, job)


def _names_a_role(label: str, job: Job) -> bool:
    return not names_a_language(label, job) and any(rank is not None for rank in fits(label, job))
