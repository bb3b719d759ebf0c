"""Rows from a grid of cells: a delimited file, a sheet, or lists in JSON.

A header says where the languages are. Without one, two bare columns are a source and a target.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median

import langcodes

from hf_ka.data.job import Job, Row, Rows
from hf_ka.data.labels import (
    fits,
    language_columns,
    language_in,
    names_a_language,
    no_match,
    note_picks,
    oriented,
    pick,
)
from hf_ka.data.report import Place, listed, logger, option
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

SAMPLE_ROWS = 200  # rows with text that decide the layout

_LANGUAGE_CODE = re.compile(r"[A-Za-z]{2,3}([-_].*)?")
_LICENCE_NOTICE = re.compile(
    r"\b(CC|ODC)[- ]?(BY|0)\b|creative ?commons|public domain|\battribution:|\blicen[cs]ed?\b|\bcopyright\b|©"
    r"|^\s*(MIT|Apache|BSD|[AL]?GPL|GFDL|ODbL)[-\sv\d.]*$",
    re.IGNORECASE,
)

# `#1 hit` and `#tag` are text, and `#` alone may head a column of numbers.
_COMMENT = re.compile(r"\s*#+\s+\S")
_TERM_HEADINGS = ("term", "terms", "word", "source term", "begriff", "terme", "término")

_MAX_HEADER_ROW = 20  # title rows may stand above the header


@dataclass(frozen=True)
class _TableLayout:
    """Where a table keeps its text. Columns count from 0."""

    picks: list[int]  # the column of each language
    width: int
    header: Row | None = None
    language_columns: list[int] | None = None  # where each row states its two languages


def select(rows: Rows, job: Job, *, can_shift: bool = True) -> Rows:
    """The job's languages from each row.

    `can_shift` is for text, in which one stray delimiter moves every later cell of its row.
    """
    rows = _without_opening_comments(_without_blank_rows(rows, job), job)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        return

    layout = _find_layout(sample, job)
    can_shift = can_shift and not job.is_glossary  # whose rows have a note, or lack a target, as they please
    usual_length = _commonest(len(cells) for _, cells in sample)
    header_cells = None
    if layout.header:
        _, header_cells = layout.header
        usual_length = max(usual_length, len(header_cells))

        title_rows = sample.index(layout.header)
        for place, _ in sample[:title_rows]:
            job.report.drop("above the header", place)
        sample = sample[title_rows + 1 :]

    for place, cells in chain(sample, rows):
        if cells == header_cells:
            job.report.drop("the header again", place)
            continue
        if can_shift and _has_shifted(cells, layout, usual_length):
            job.report.drop("too many columns", place)
            continue

        if len(cells) < layout.width:
            if can_shift and len(cells) > max(layout.picks):
                job.report.remark("kept, though it has fewer columns than the rest", place)
            missing = [None] * (layout.width - len(cells))
            cells = [*cells, *missing]

        values = _picked(cells, layout, job)
        if values is None:
            job.report.drop("lacks one of the languages", place)
        else:
            yield place, values


def _without_blank_rows(rows: Rows, job: Job) -> Rows:
    for place, cells in rows:
        if any(cell is not None and str(cell).strip() for cell in cells):
            yield place, cells
        else:
            job.report.drop("blank", place)


def _without_opening_comments(rows: Rows, job: Job) -> Rows:
    """Further down, a row such as `# of pages` is text."""
    for place, cells in rows:
        labels = _labels_of(cells)
        is_alone = filled(cells) == [0]
        if not job.is_parallel or not (_COMMENT.match(labels[0]) or (is_alone and labels[0].startswith("#"))):
            yield place, cells
            break

        uncommented = [labels[0].lstrip("# "), *cells[1:]]
        if not is_alone and pick(_labels_of(uncommented), job):  # a header, as in `# en, de`
            yield place, uncommented
            break
        job.report.drop("a comment", place)
    yield from rows


def _has_shifted(cells: Sequence[object], layout: _TableLayout, usual_length: int) -> bool:
    """Whether a row shows signs of a stray delimiter."""
    if len(cells) <= layout.width:
        return False
    if filled(cells[layout.width :]):
        return True

    # An empty last column hides the cell that a stray delimiter pushed out.
    has_later_columns = max(layout.picks) + 1 < layout.width
    return has_later_columns and len(cells) > usual_length


def _picked(cells: Sequence[object], layout: _TableLayout, job: Job) -> Sequence[object] | None:
    values = [cells[index] for index in layout.picks]
    if not layout.language_columns:
        return values

    stated = [cells[index] for index in layout.language_columns]
    return oriented(values, stated, job)


def _commonest(numbers: Iterable[int]) -> int:
    """The number that occurs most often, or 0 if there is none."""
    counts = Counter(numbers)
    return counts.most_common(1)[0][0] if counts else 0


def _find_layout(sample: Sequence[Row], job: Job) -> _TableLayout:
    """The layout of a table that begins with `sample`, or an error that says what is ambiguous."""
    found = find_header(sample, job)
    if found:
        header, picks = found
        place, cells = header
        labels = _labels_of(cells)
        note_picks([labels[index] for index in picks], job, place)
        return _TableLayout(picks, _width_of(cells), header, language_columns(labels, picks, job))

    numbered = _numbered_columns(job)
    if numbered:
        usual_width = _commonest(len(cells) for _, cells in sample)
        layout = _TableLayout(numbered, max(usual_width, max(numbered) + 1))
    elif job.is_glossary:
        layout = _glossary_layout(sample, job)
    else:
        layout = _headerless_layout(sample, job)

    numbers = " -> ".join(str(index + 1) for index in layout.picks)
    job.report.choose("columns", f"{numbers} (no header)")
    return layout


def _headerless_layout(sample: Sequence[Row], job: Job) -> _TableLayout:
    """Without a header, a table must have one column for each language, and no other but a licence notice."""
    full_rows = [(place, cells) for place, cells in sample if len(filled(cells)) >= len(job.langs)]
    width = _commonest(_width_of(cells) for _, cells in full_rows)
    typical_rows = [(place, cells) for place, cells in full_rows if _width_of(cells) == width]

    picks = _used_columns(typical_rows)
    may_have_notices = len(picks) > len(job.langs)
    notices = _licence_columns(typical_rows, picks) if may_have_notices else []
    picks = [index for index in picks if index not in notices]
    for index in notices:
        job.report.choose("ignored", f"column {index + 1}, a licence notice")

    _, first_cells = (typical_rows or sample)[0]
    first_row = [label for index, label in enumerate(_labels_of(first_cells)) if label and index not in notices]
    if job.columns:
        raise no_match(first_row, job)
    if _is_header_for_other_languages(first_row, job):
        raise HfKaError(f"{no_match(first_row, job)} If that row is text and not a header, give the columns' numbers.")

    if len(picks) != len(job.langs):
        found = f"{len(picks)} columns" if picks else "only one column"
        may_be_glossary = len(picks) > 2 and job.is_parallel and all(len(label.split()) < 4 for label in first_row[:2])
        raise HfKaError(
            f"{job.report.name} has {found} and no header that names the languages; it begins {listed(first_row)}. "
            f"Choose by name or number with {option('columns')}, or set {option('delimiter')}."
            + (" If it is a glossary with notes, give it as --glossary." if may_be_glossary else "")
        )

    _refuse_column_of_numbers(typical_rows, picks, job)
    _remark_on_possible_header(first_row, typical_rows, picks[0], job)
    if job.is_parallel:
        logger.info(f"{job.report.name} has no header, so its columns are read as {' and '.join(job.langs)}.")
    return _TableLayout(picks, width)


def _glossary_layout(sample: Sequence[Row], job: Job) -> _TableLayout:
    """Without a header, a glossary has its terms, then their targets, and then any notes."""
    full_rows = [(place, cells) for place, cells in sample if len(filled(cells)) >= 2]
    if not full_rows:
        # A list of names has its empty second column. Without that, the delimiter may be one that we do not know.
        if all(len(cells) >= 2 for _, cells in sample):
            return _TableLayout([0, 1], 2)
        raise HfKaError(
            f"{job.report.name} has only one column; it begins {listed(_labels_of(sample[0][1]))}. Put a tab between "
            "each term and its translation, and after each term that has none."
        )

    first = full_rows[0]
    labels = [label for label in _labels_of(first[1]) if label]
    if _is_header_for_other_languages(labels[:2], job):
        raise HfKaError(
            f"The glossary {job.report.name} is not for {' and '.join(job.langs)}: it has {listed(labels)}."
        )

    header = first if labels and labels[0].casefold() in _TERM_HEADINGS and labels[0] != labels[-1] else None
    rows = full_rows[1:] if header else full_rows
    columns = [index for index in _used_columns(rows) if not all(_is_number(cells, index) for _, cells in rows)]
    return _TableLayout(columns[:2] if len(columns) >= 2 else [0, 1], max([2, *columns]) + 1, header)


def _is_number(cells: Sequence[object], index: int) -> bool:
    return index < len(cells) and str(cells[index]).strip().isdecimal()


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
    is_one_word_twice = len(labels) == 2 and labels[0] == labels[1]
    if is_one_word_twice or _translates_a_language_name(labels, job):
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
        _remark_read_as_text(first_row, place, job)


def _names_a_role(label: str, job: Job) -> bool:
    return not names_a_language(label, job) and any(rank is not None for rank in fits(label, job))


def filled(cells: Sequence[object]) -> list[int]:
    """The indices of the cells that hold something."""
    return [index for index, cell in enumerate(cells) if cell is not None and str(cell).strip()]


def find_header(sample: Sequence[Row], job: Job) -> tuple[Row, list[int]] | None:
    """The header row and the column of each language, if the table has a header.

    A row is the header only if it names the two languages or roles, and no pair stands above it.
    """
    rows = [(place, cells) for place, cells in sample if filled(cells)]
    numbered = _numbered_columns(job)
    if numbered:
        return _header_over(numbered, rows[:_MAX_HEADER_ROW], job)

    # In a single column, a later line that reads "Text" is text.
    is_one_column = all(len(filled(cells)) == 1 for _, cells in rows)
    only_first_row = is_one_column and not job.is_parallel and not job.columns
    candidates = rows[:1] if only_first_row else rows[:_MAX_HEADER_ROW]

    for position, (place, cells) in enumerate(candidates):
        picks = pick(_labels_of(cells), job)
        if not picks:
            continue

        # A header whose names the user gave is one wherever it stands.
        pair_stands_above = any(_is_pair(above, cells, picks) for _, above in rows[:position])
        if job.columns or not pair_stands_above:
            return (place, cells), picks

        _remark_read_as_text([_labels_of(cells)[index] for index in sorted(picks)], place, job)
        return None
    return None


def _is_pair(cells: Sequence[object], header: Sequence[object], picks: list[int]) -> bool:
    """Whether a row is as full as the would-be header below it, and is not a title such as `Exported on:, 3 May`."""
    if _width_of(cells) < _width_of(header) or not set(picks) <= set(filled(cells)):
        return False

    first = str(cells[min(picks)]).strip()
    last = str(cells[max(picks)]).strip()
    is_label_and_value = first.endswith(":") and not last.endswith((":", "："))
    is_word_and_number = _has_letter(first) and not _has_letter(last)
    # A title that holds a comma has a space after it.
    is_one_phrase = str(cells[max(picks)]).startswith(" ") and not str(header[max(picks)]).startswith(" ")
    return not (is_label_and_value or is_word_and_number or is_one_phrase)


def _has_letter(text: str) -> bool:
    return any(character.isalpha() for character in text)


def _remark_read_as_text(labels: Sequence[str], place: Place, job: Job) -> None:
    remedy = f"if it is a header, name its columns with {option('columns')}"
    job.report.remark(f"{listed(labels)} is read as text; {remedy}", place)


def _header_over(columns: list[int], rows: Sequence[Row], job: Job) -> tuple[Row, list[int]] | None:
    """Numbered columns mean that there is no header, unless the first row that fills them plainly names them."""
    for place, cells in rows:
        labels = _labels_of(cells)
        if set(columns) <= set(filled(labels)):
            is_header = all(fits(labels[index], job)[side] is not None for side, index in enumerate(columns))
            return ((place, cells), columns) if is_header else None
    return None


def _labels_of(cells: Sequence[object]) -> list[str]:
    """The text of each cell, and an empty string for any other value."""
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]


def _width_of(cells: Sequence[object]) -> int:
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
