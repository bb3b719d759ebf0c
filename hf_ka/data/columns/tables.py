"""Rows from a grid of cells: a delimited file, a sheet, or lists in JSON."""

from collections.abc import Sequence
from itertools import chain, islice

from hf_ka.data.columns.headers import filled
from hf_ka.data.columns.layout import Layout, commonest, find_layout
from hf_ka.data.columns.picking import oriented
from hf_ka.data.job import Job, Rows

SAMPLE_ROWS = 200  # rows with text that decide the layout


def select(rows: Rows, job: Job, *, can_shift: bool = True) -> Rows:
    """The job's languages from each row.

    `can_shift` is for text, in which one stray delimiter moves every later cell of its row.
    """
    rows = _without_blank_rows(rows, job)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        return

    layout = find_layout(sample, job)
    usual_length = commonest(len(cells) for _, cells in sample)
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


def _has_shifted(cells: Sequence[object], layout: Layout, usual_length: int) -> bool:
    """Whether a row shows signs of a stray delimiter."""
    if len(cells) <= layout.width:
        return False
    if filled(cells[layout.width :]):
        return True

    # An empty last column hides the cell that a stray delimiter pushed out.
    has_later_columns = max(layout.picks) + 1 < layout.width
    return has_later_columns and len(cells) > usual_length


def _picked(cells: Sequence[object], layout: Layout, job: Job) -> Sequence[object] | None:
    values = [cells[index] for index in layout.picks]
    if not layout.language_columns:
        return values

    stated = [cells[index] for index in layout.language_columns]
    return oriented(values, stated, job)
