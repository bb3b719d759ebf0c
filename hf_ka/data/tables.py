"""Rows from a grid of cells: find the header, or make sure that two bare columns are a source and a target."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median

from hf_ka.data.job import Job, Rows, listed, logger, option
from hf_ka.data.labels import fits, language_in, no_match, note_picks, oriented, pick, stated_languages
from hf_ka.errors import HfKaError

SAMPLE = 200  # rows with text that decide the layout
_TITLE_ROWS = 20

Row = tuple[int, Sequence[object]]


@dataclass
class _Layout:
    picks: list[int]
    width: int
    header: Row | None = None
    stating: list[int] | None = None


def filled(cells: Sequence[object]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell is not None and str(cell).strip()]


def _labels(cells: Sequence[object]) -> list[str]:
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]


def _numbers(job: Job) -> list[int] | None:
    if job.columns and all(str(column).isdecimal() for column in job.columns):
        if any(int(column) == 0 for column in job.columns):
            raise HfKaError(f"{option('columns')} counts from 1, so there is no column 0.")
        return [int(column) - 1 for column in job.columns]
    return None


def find_header(sample: Sequence[Row], job: Job) -> tuple[Row, list[int]] | None:
    numbers = _numbers(job)
    rows = [row for row in sample if filled(row[1])]
    if numbers:
        # Numbered columns mean that there is no header, unless the first row plainly names them.
        for row in rows[:_TITLE_ROWS]:
            labels = _labels(row[1])
            if set(numbers) <= set(filled(labels)):
                named = all(fits(labels[index], job)[side] is not None for side, index in enumerate(numbers))
                return (row, numbers) if named else None
        return None
    for row in rows[:_TITLE_ROWS]:
        if picks := pick(_labels(row[1]), job):
            return row, picks
        if len(job.langs) == 1 and not job.columns and max(len(filled(cells)) for _, cells in rows) == 1:
            break  # in a single column, a later line that reads "Text" is text
    return None


def _usual_width(rows: Sequence[Row], least: int) -> int:
    widths = Counter(used[-1] + 1 for _, cells in rows if len(used := filled(cells)) >= least)
    return widths.most_common(1)[0][0] if widths else 0


def _is_language(label: str) -> bool:
    """Most three-letter words are the code of some language, so only the widely used ones count."""
    return len(language_in(label) or "") == 2


def _bare_layout(rows: Sequence[Row], job: Job) -> _Layout:
    count = len(job.langs)
    width = _usual_width(rows, count)
    usual = [row for row in rows if len(used := filled(row[1])) >= count and used[-1] + 1 == width]
    first = _labels((usual or rows)[0][1])
    if job.columns:
        raise no_match(filter(None, first), job)
    picks = sorted({index for _, cells in usual for index in filled(cells)})
    names = [label for label in first if label]
    half_named = any(rank is not None for label in names for rank in fits(label, job))
    if names and (half_named or (len(names) > 1 and all(map(_is_language, names)))):
        error = no_match(names, job)
        raise HfKaError(f"{error} If that row is text and not a header, give the columns' numbers.")
    if len(picks) != count:
        found = f"{len(picks)} columns" if picks else "only one column"
        raise HfKaError(
            f"{job.report.name} has {found} and no header that names the languages; it begins {listed(names)}. "
            f"Choose by name or number with {option('columns')}, or set {option('delimiter')}."
        )
    counters = [all(re.fullmatch(r"[\d.,\s]+", str(cells[index])) for _, cells in usual[1:]) for index in picks]
    if len(usual) > 2 and any(counters) and not all(counters):
        raise HfKaError(
            f"Column {picks[counters.index(True)] + 1} of {job.report.name} holds only numbers, so it is no language. "
            f"If it is text after all, say so with {option('columns')}."
        )
    words = [len(str(cells[picks[0]]).split()) for _, cells in usual[1:]]
    if words and median(words) > 2 and all(re.fullmatch(r"[\w-]+( [\w-]+)?", label) for label in names):
        remedy = f"if it is a header, name its columns with {option('columns')}"
        job.report.remark(f"{listed(names)} is read as text; {remedy}", usual[0][0])
    if count == 2:
        logger.info(f"{job.report.name} has no header, so its columns are read as {' and '.join(job.langs)}.")
    return _Layout(picks, width)


def _layout(sample: Sequence[Row], job: Job) -> _Layout:
    if found := find_header(sample, job):
        header, picks = found
        labels = _labels(header[1])
        note_picks([labels[index] for index in picks], job, header[0])
        return _Layout(picks, filled(header[1])[-1] + 1, header, stated_languages(labels, picks, job))
    if numbers := _numbers(job):
        width = Counter(len(cells) for _, cells in sample).most_common(1)[0][0]
        layout = _Layout(numbers, max(width, max(numbers) + 1))
    else:
        layout = _bare_layout(sample, job)
    job.report.choose("columns", " -> ".join(str(index + 1) for index in layout.picks) + " (no header)")
    return layout


def select(rows: Rows, job: Job, *, can_shift: bool = True) -> Rows:
    """`can_shift` is for text, in which one stray delimiter moves every later cell of its row."""
    rows = _with_text(rows, job)
    sample = list(islice(rows, SAMPLE))
    if not sample:
        return
    layout = _layout(sample, job)
    picks, width, drop = layout.picks, layout.width, job.report.drop
    names = layout.header[1] if layout.header else None
    usual = max(len(names or ()), Counter(len(cells) for _, cells in sample).most_common(1)[0][0])
    if layout.header:
        titles = sample.index(layout.header)
        for place, _ in sample[:titles]:
            drop("above the header", place)
        del sample[: titles + 1]
    for place, cells in chain(sample, rows):
        if cells == names:
            drop("the header again", place)
            continue
        if len(cells) > width and can_shift:
            # An empty last column hides the cell that a stray delimiter pushed out.
            hidden = len(cells) > usual and max(picks) + 1 < width
            if hidden or filled(cells[width:]):
                drop("too many columns", place)
                continue
        elif len(cells) < width:
            if can_shift and len(cells) > max(picks):
                job.report.remark("kept, though it has fewer columns than the rest", place)
            cells = [*cells, *[None] * (width - len(cells))]
        values = [cells[index] for index in picks]
        if not layout.stating:
            yield place, values
        elif turned := oriented(values, [cells[index] for index in layout.stating], job):
            yield place, turned
        else:
            drop("lacks one of the languages", place)


def _with_text(rows: Rows, job: Job) -> Iterator[Row]:
    for row in rows:
        if any(cell is not None and str(cell).strip() for cell in row[1]):
            yield row
        else:
            job.report.drop("blank", row[0])
