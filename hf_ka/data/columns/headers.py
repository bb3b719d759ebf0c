"""Find the header of a table, if it has one."""

from collections.abc import Sequence

from hf_ka.data.columns.picking import fits, pick
from hf_ka.data.job import Job, Row
from hf_ka.data.report import Place, listed, option
from hf_ka.errors import HfKaError

_MAX_HEADER_ROW = 20  # title rows may stand above the header


def filled(cells: Sequence[object]) -> list[int]:
    """The indices of the cells that hold something."""
    return [index for index, cell in enumerate(cells) if cell is not None and str(cell).strip()]


def find_header(sample: Sequence[Row], job: Job) -> tuple[Row, list[int]] | None:
    """The header row and the column of each language, if the table has a header.

    A row is the header only if it names the two languages or roles, and no pair stands above it.
    """
    rows = [(place, cells) for place, cells in sample if filled(cells)]
    numbered = numbered_columns(job)
    if numbered:
        return _header_over(numbered, rows[:_MAX_HEADER_ROW], job)

    # In a single column, a later line that reads "Text" is text.
    is_one_column = all(len(filled(cells)) == 1 for _, cells in rows)
    only_first_row = is_one_column and not job.is_parallel and not job.columns
    candidates = rows[:1] if only_first_row else rows[:_MAX_HEADER_ROW]

    for position, (place, cells) in enumerate(candidates):
        picks = pick(labels_of(cells), job)
        if not picks:
            continue

        # A header whose names the user gave is one wherever it stands.
        pair_stands_above = any(_is_pair(above, cells, picks) for _, above in rows[:position])
        if job.columns or not pair_stands_above:
            return (place, cells), picks

        remark_read_as_text([labels_of(cells)[index] for index in sorted(picks)], place, job)
        return None
    return None


def _is_pair(cells: Sequence[object], header: Sequence[object], picks: list[int]) -> bool:
    """Whether a row is as full as the would-be header below it, and is not a title such as `Exported on:, 3 May`."""
    if width_of(cells) < width_of(header) or not set(picks) <= set(filled(cells)):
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


def remark_read_as_text(labels: Sequence[str], place: Place, job: Job) -> None:
    remedy = f"if it is a header, name its columns with {option('columns')}"
    job.report.remark(f"{listed(labels)} is read as text; {remedy}", place)


def _header_over(columns: list[int], rows: Sequence[Row], job: Job) -> tuple[Row, list[int]] | None:
    """Numbered columns mean that there is no header, unless the first row that fills them plainly names them."""
    for place, cells in rows:
        labels = labels_of(cells)
        if set(columns) <= set(filled(labels)):
            is_header = all(fits(labels[index], job)[side] is not None for side, index in enumerate(columns))
            return ((place, cells), columns) if is_header else None
    return None


def labels_of(cells: Sequence[object]) -> list[str]:
    """The text of each cell, and an empty string for any other value."""
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]


def width_of(cells: Sequence[object]) -> int:
    """The number of cells up to the last one that holds something."""
    return filled(cells)[-1] + 1


def numbered_columns(job: Job) -> list[int] | None:
    """The indices of the columns, if the user gave them by number."""
    if not job.columns or not all(str(column).isdecimal() for column in job.columns):
        return None

    numbers = [int(column) for column in job.columns]
    if 0 in numbers:
        raise HfKaError(f"{option('columns')} counts from 1, so there is no column 0.")
    return [number - 1 for number in numbers]
