"""Find a table's header, or make sure that two bare columns are a source and a target."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from hf_ka.data.columns.labels import language_in
from hf_ka.data.columns.picking import fits, language_columns, no_match, note_picks, pick
from hf_ka.data.job import Job, Row
from hf_ka.data.report import listed, logger, option
from hf_ka.errors import HfKaError

_MAX_HEADER_ROW = 20  # title rows may stand above the header


@dataclass(frozen=True)
class Layout:
    """Where a table keeps its text. Columns count from 0."""

    picks: list[int]  # the column of each language
    width: int
    header: Row | None = None
    language_columns: list[int] | None = None  # where each row states its two languages


def filled(cells: Sequence[object]) -> list[int]:
    """The indices of the cells that hold something."""
    return [index for index, cell in enumerate(cells) if cell is not None and str(cell).strip()]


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
        labels = _labels(cells)
        note_picks([labels[index] for index in picks], job, place)
        return Layout(picks, _width(cells), header, language_columns(labels, picks, job))

    numbered = _numbered_columns(job)
    if numbered:
        usual_width = commonest(len(cells) for _, cells in sample)
        layout = Layout(numbered, max(usual_width, max(numbered) + 1))
    else:
        layout = _headerless_layout(sample, job)

    numbers = " -> ".join(str(index + 1) for index in layout.picks)
    job.report.choose("columns", f"{numbers} (no header)")
    return layout


def find_header(sample: Sequence[Row], job: Job) -> tuple[Row, list[int]] | None:
    """The header row and the column of each language, if the table has a header."""
    rows = [(place, cells) for place, cells in sample if filled(cells)]
    numbered = _numbered_columns(job)
    if numbered:
        return _header_over(numbered, rows[:_MAX_HEADER_ROW], job)

    # In a single column, a later line that reads "Text" is text.
    is_one_column = all(len(filled(cells)) == 1 for _, cells in rows)
    only_first_row = is_one_column and not job.is_parallel and not job.columns

    for place, cells in rows[: 1 if only_first_row else _MAX_HEADER_ROW]:
        picks = pick(_labels(cells), job)
        if picks:
            return (place, cells), picks
    return None


def _header_over(columns: list[int], rows: Sequence[Row], job: Job) -> tuple[Row, list[int]] | None:
    """Numbered columns mean that there is no header, unless the first row that fills them plainly names them."""
    for place, cells in rows:
        labels = _labels(cells)
        if set(columns) <= set(filled(labels)):
            is_header = all(fits(labels[index], job)[side] is not None for side, index in enumerate(columns))
            return ((place, cells), columns) if is_header else None
    return None


def _labels(cells: Sequence[object]) -> list[str]:
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]


def _width(cells: Sequence[object]) -> int:
    """The number of cells up to the last one that holds something."""
    return filled(cells)[-1] + 1


def _numbered_columns(job: Job) -> list[int] | None:
    """The indices of the columns, if the user gave them by number."""
    if not job.columns or not all(str(column).isdecimal() for column in job.columns):
        return None

    numbers = [int(column) for column in job.columns]
    if 0 in numbers:
        raise HfKaError(f"{option('columns')} counts from 1, so there is no column 0.")
    return [number - 1 for number in numbers]


def _headerless_layout(sample: Sequence[Row], job: Job) -> Layout:
    """Without a header, a table must have one column for each language and no other."""
    full_rows = [(place, cells) for place, cells in sample if len(filled(cells)) >= len(job.langs)]
    width = commonest(_width(cells) for _, cells in full_rows)
    typical_rows = [(place, cells) for place, cells in full_rows if _width(cells) == width]

    _, first_cells = (typical_rows or sample)[0]
    first_row = [label for label in _labels(first_cells) if label]
    if job.columns:
        raise no_match(first_row, job)
    if _is_header_for_other_languages(first_row, job):
        raise HfKaError(f"{no_match(first_row, job)} If that row is text and not a header, give the columns' numbers.")

    picks = _used_columns(typical_rows)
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


def _is_language(label: str) -> bool:
    """Most three-letter words are the code of some language, so only the widely used ones count."""
    return len(language_in(label) or "") == 2


def _is_header_for_other_languages(labels: Sequence[str], job: Job) -> bool:
    """Whether a row names only one of the languages asked for, or nothing but languages."""
    for label in labels:
        if any(rank is not None for rank in fits(label, job)):
            return True
    return len(labels) > 1 and all(map(_is_language, labels))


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
    """A row of single words above rows of sentences may be a header whose names we do not know."""
    word_counts = [len(str(cells[column]).split()) for _, cells in rows[1:]]
    sentences_follow = bool(word_counts) and median(word_counts) > 2
    looks_like_names = all(re.fullmatch(r"[\w-]+( [\w-]+)?", label) for label in first_row)

    if sentences_follow and looks_like_names:
        place, _ = rows[0]
        remedy = f"if it is a header, name its columns with {option('columns')}"
        job.report.remark(f"{listed(first_row)} is read as text; {remedy}", place)
