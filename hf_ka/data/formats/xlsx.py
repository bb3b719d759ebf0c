"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._read_only import ReadOnlyWorksheet

from hf_ka.data import tables
from hf_ka.data.job import Job, Row, Rows
from hf_ka.data.report import listed, option
from hf_ka.data.tables import filled, find_header
from hf_ka.data.text import open_bytes
from hf_ka.errors import HfKaError, first_line

MAX_BYTES = 200_000_000  # unpacked; the archive and all its strings are held in memory
_SAMPLE_ROWS = 50  # of each sheet, in which a header is looked for


class _Digits(str):
    """A whole number, as the sheet shows it."""


def read(path: Path, job: Job) -> Rows:
    job.report.unit = "row"
    with _open_workbook(path) as book:
        sheet = _find_sheet(book, job) if job.sheet is None else _named_sheet(book, job)
        job.report.choose("sheet", sheet.title)

        for place, values in tables.select(_rows(sheet), job, can_shift=False):
            if any(isinstance(value, _Digits) for value in values):
                job.report.remark("a number is read as the digits that the sheet shows", place)
            yield place, values


@contextmanager
def _open_workbook(path: Path) -> Iterator[openpyxl.Workbook]:
    with open_bytes(path, str(path)) as stream:
        data = io.BytesIO(stream.read(MAX_BYTES + 1))

    try:
        if _is_too_large(data):
            raise HfKaError(
                f"{path} is over {MAX_BYTES / 1e6:,.0f} MB when unpacked, which is the limit for a workbook. "
                "Save the sheet as CSV UTF-8, which is streamed and has no limit."
            )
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


def _is_too_large(data: io.BytesIO) -> bool:
    """The archive lists the sizes of its parts, so nothing needs to be unpacked."""
    if data.getbuffer().nbytes > MAX_BYTES:
        return True
    with zipfile.ZipFile(data) as archive:
        return sum(part.file_size for part in archive.infolist()) > MAX_BYTES


def _named_sheet(book: openpyxl.Workbook, job: Job) -> ReadOnlyWorksheet:
    """The sheet with the title that the user gave, or else with that number."""
    wanted = str(job.sheet).strip().casefold()
    by_title = [sheet for sheet in book.worksheets if sheet.title.strip().casefold() == wanted]
    by_number = [sheet for number, sheet in enumerate(book.worksheets, 1) if str(number) == wanted]

    found = by_title or by_number
    if not found:
        titles = listed([sheet.title for sheet in book.worksheets])
        raise HfKaError(f"{job.report.name} has no sheet {job.sheet!r}. Give {option('sheet')} one of {titles}.")
    return found[0]


def _find_sheet(book: openpyxl.Workbook, job: Job) -> ReadOnlyWorksheet:
    """The one visible sheet whose header names the languages, or else the one that has text."""
    samples = {sheet: _first_rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    with_text = [sheet for sheet, sample in samples.items() if sample]
    if not with_text:
        return book.worksheets[0]

    with_header = [sheet for sheet in with_text if find_header(samples[sheet], job)]
    candidates = with_header or with_text
    if len(candidates) > 1:
        titles = listed([sheet.title for sheet in candidates])
        raise HfKaError(f"{job.report.name} has the sheets {titles}. Choose one with {option('sheet')}.")

    chosen = candidates[0]
    others = [sheet.title for sheet in with_text if sheet is not chosen]
    if others:
        job.report.note(f"only the sheet {chosen.title!r} is read, not {listed(others)}")
    return chosen


def _first_rows(sheet: ReadOnlyWorksheet) -> list[Row]:
    with_text = ((place, cells) for place, cells in _rows(sheet) if filled(cells))
    return list(islice(with_text, _SAMPLE_ROWS))


def _rows(sheet: ReadOnlyWorksheet) -> Rows:
    sheet.reset_dimensions()  # some writers state a size that cuts rows off
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_value(cell) for cell in cells]


def _value(cell: ReadOnlyCell) -> object:
    value = cell.value
    if cell.data_type == "e":
        return ValueError(value)  # #N/A and its kind are not text
    if value is None:
        return ""
    if isinstance(value, str):
        return unescape(value)

    # A format such as 000 pads the number with zeros.
    if type(value) is int and re.fullmatch("General|@|0+", cell.number_format):
        return _Digits(str(value).zfill(cell.number_format.count("0")))
    return value
