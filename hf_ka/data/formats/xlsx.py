"""Excel workbooks."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from hf_ka.data import tables
from hf_ka.data.job import Job, Rows, listed, option
from hf_ka.data.text import open_bytes
from hf_ka.errors import HfKaError, first_line


class _Digits(str):
    """A whole number, as the sheet shows it."""


def _value(cell: Any) -> object:
    value = cell.value
    if cell.data_type == "e":
        return ValueError(value)  # #N/A and its kind are not text
    if isinstance(value, str):
        return unescape(value)
    if type(value) is int and re.fullmatch("General|@|0+", style := cell.number_format):
        return _Digits(str(value).zfill(style.count("0")))
    return "" if value is None else value


def _rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # some writers state a size that cuts rows off
    return enumerate(([_value(cell) for cell in row] for row in sheet.iter_rows()), 1)


def _choose_sheet(book: Any, job: Job) -> Any:
    sheets = book.worksheets
    if job.sheet is not None:
        wanted = str(job.sheet).strip().casefold()
        named = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted]
        if found := named or [sheet for number, sheet in enumerate(sheets, 1) if str(number) == wanted]:
            return found[0]
        titles = listed([sheet.title for sheet in sheets])
        raise HfKaError(f"{job.report.name} has no sheet {job.sheet!r}. Give {option('sheet')} one of {titles}.")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    samples = {sheet: list(islice((row for row in _rows(sheet) if tables.filled(row[1])), 50)) for sheet in visible}
    used = [sheet for sheet in visible if samples[sheet]] or sheets[:1]
    found = [sheet for sheet in used if tables.find_header(samples.get(sheet, []), job)] or used
    if len(found) > 1:
        titles = listed([sheet.title for sheet in found])
        raise HfKaError(f"{job.report.name} has the sheets {titles}. Choose one with {option('sheet')}.")
    if others := [sheet.title for sheet in used if sheet is not found[0]]:
        job.report.notes.append(f"only the sheet {found[0].title!r} is read, not {listed(others)}")
    return found[0]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with open_bytes(path, str(path)) as stream:
        data = io.BytesIO(stream.read())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no text
            book = openpyxl.load_workbook(data, read_only=True, data_only=True)
        with closing(book):
            yield book
    except (HfKaError, MemoryError):
        raise
    except Exception as error:  # a damaged archive fails in every way
        raise HfKaError(
            f"{path} is not a sound xlsx workbook ({first_line(error)}). Save it again as .xlsx, with no password."
        ) from error


def read(path: Path, job: Job) -> Rows:
    job.report.unit = "row"
    with _opened(path) as book:
        sheet = _choose_sheet(book, job)
        job.report.choose("sheet", sheet.title)
        for place, values in tables.select(_rows(sheet), job, can_shift=False):
            if any(isinstance(value, _Digits) for value in values):
                job.report.remark("a number is read as the digits that the sheet shows", place)
            yield place, values
