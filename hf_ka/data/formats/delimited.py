"""CSV and TSV: find the delimiter, tell whether quotes are markup or text, and split the lines into cells.

CleverCSV's dialect detection was tried and is not used. One stray quote makes it give up quoting for the whole file,
which misreads the sound rows without a word, and it splits `|||` into three.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mode

from hf_ka.data import tables
from hf_ka.data.job import MAX_LINE, Job, Row, Rows
from hf_ka.data.report import Report, option
from hf_ka.data.tables import find_header
from hf_ka.data.text import job_lines
from hf_ka.errors import HfKaError

_DELIMITERS = ("\t", ",", ";", "|||", "|")
_NEVER_IN_SENTENCES = ("\t", "|||")
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)

_Line = tuple[int, str]  # with its number

_HIDDEN_CR = "\udc0d"  # hides a lone CR from the csv module, which would end the row there

_QUOTED_CELL = r'"(?:[^"]++|"")*+"'
_TSV_CELL = rf'(?:{_QUOTED_CELL}|[^"\t\n]*+)'
_WELL_QUOTED_ROW = re.compile(rf"{_TSV_CELL}(?:\t{_TSV_CELL})*+")
_FULLY_QUOTED_ROW = re.compile(rf"{_QUOTED_CELL}(?:\t(?:{_QUOTED_CELL}|\d*+))*+")

_MAX_ROWS_WITH_QUOTES = 1000  # that are looked at to tell markup from text
_MAX_LINES_IN_ROW = 50
_ROWS_FOR_WIDTH = 200  # the lines at the top of a table that show how many cells a row has


def read(path: Path, job: Job, kind: str) -> Rows:
    """`kind` is csv, tsv, or table where the name does not say."""
    head = list(islice(filter(str.strip, job_lines(path, job)), tables.SAMPLE_ROWS))
    declaration = _EXCEL_DELIMITER_LINE.fullmatch(head[0]) if head else None

    if job.delimiter:
        delimiter = job.delimiter
    elif declaration:
        delimiter = declaration[1]
    else:
        delimiter = _find_delimiter(head, kind, job)
    is_quoted = _is_quoted(path, head, delimiter, job)

    job.report.choose("format", "csv" if is_quoted else "tsv")
    job.report.choose("delimiter", repr(delimiter))
    job.report.choose("quotes", "enclose cells" if is_quoted else "are text")

    lines = job_lines(path, job)
    if declaration:
        lines = ("" if line == declaration[0] else line for line in lines)
    rows = _split_quoted(lines, delimiter, job.report) if is_quoted else _split_literally(lines, delimiter)
    return tables.select(rows, job)


def _is_quoted(path: Path, head: list[str], delimiter: str, job: Job) -> bool:
    if len(delimiter) > 1 or job.format == "tsv":
        return False
    if delimiter != "\t" or job.format == "csv":
        return True
    return _quotes_are_markup(path, head, job)


def _find_delimiter(head: list[str], kind: str, job: Job) -> str:
    """The delimiter that shows a header, or else the one that parts the most lines evenly."""
    if job.is_glossary:
        return _glossary_delimiter(head, kind, job)
    scores = {}
    for delimiter in _DELIMITERS:
        rows = _rows_parted_by(delimiter, head, kind)
        if not rows:
            continue
        if _has_header(rows, job):
            return delimiter

        if delimiter in _NEVER_IN_SENTENCES:
            if len(rows) >= len(head) / 2:
                return delimiter
            continue

        # The others do occur in sentences, so they must part most lines, in a file that claims to be a table.
        # In monolingual text they must part every line.
        width, count = Counter(len(cells) for _, cells in rows).most_common(1)[0]
        parts_enough = count > len(head) / 2 if job.is_parallel else count >= len(head)
        if kind != "table" and parts_enough:
            scores[delimiter] = (count, width == 2)

    if not scores:
        return "," if kind == "csv" else "\t"

    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise HfKaError(
            f"The columns of {job.report.name} could be parted by {best[0]!r} or by {best[1]!r}. "
            f"Choose with {option('delimiter')}."
        )
    return best[0]


def _glossary_delimiter(head: list[str], kind: str, job: Job) -> str:
    """Its rows are uneven, with comments, notes and lone names. But a term seldom holds a delimiter: the first wins."""
    for delimiter in _DELIMITERS:
        if _has_header(_rows_parted_by(delimiter, head, kind), job):
            return delimiter

    lines = [re.sub(_QUOTED_CELL, "", line) for line in head if not line.lstrip('" ').startswith("#")]
    if any("\t" in line for line in lines):
        return "\t"
    firsts = Counter(found[0] for line in lines if (found := re.search(r"[,;=]|\|\|\||\|", line)))
    return firsts.most_common(1)[0][0] if firsts else "\t"


def _rows_parted_by(delimiter: str, head: list[str], kind: str) -> list[Row]:
    """The rows that would have more than one cell."""
    if delimiter == "|||" or (delimiter == "\t" and kind != "csv"):
        rows = _split_literally(head, delimiter)
    else:
        rows = _split_quoted(head, delimiter, Report())
    return [(place, cells) for place, cells in rows if len(cells) > 1]


def _has_header(rows: list[Row], job: Job) -> bool:
    unquoted = []
    for place, cells in rows:
        unquoted.append((place, [str(cell).strip('" ') for cell in cells]))

    trial = replace(job, report=Report(job.report.name))
    return find_header(unquoted, trial) is not None


def _split_literally(lines: Iterable[str], delimiter: str) -> Rows:
    """Cells in which a quote is a character like any other."""
    return enumerate((line.split(delimiter) for line in lines), 1)


class _LineQueue:
    """Numbered lines, of which some can be put back to be read again."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._fresh = enumerate(lines, 1)
        self._put_back: deque[_Line] = deque()

    def __iter__(self) -> Iterator[_Line]:
        return self

    def __next__(self) -> _Line:
        return self._put_back.popleft() if self._put_back else next(self._fresh)

    def put_back(self, lines: list[_Line]) -> None:
        self._put_back.extendleft(reversed(lines))


def _split_quoted(lines: Iterable[str], delimiter: str, report: Report) -> Rows:
    """RFC 4180, except that a quote that is never closed costs one line and not the rest of the file.

    The csv module parses each row. It cannot go back after an error, so the lines are handed to it row by row.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    queue = _LineQueue(lines)
    widths: Counter[int] = Counter()

    for number, line in queue:
        if '"' in line:
            cells, later_lines = _parse_row(line, queue, delimiter)
        else:
            cells, later_lines = line.split(delimiter), []

        if cells is not None and later_lines:
            texts = [line, *(text for _, text in later_lines)]
            width = widths.most_common(1)[0][0] if widths else max(len(cells), 2)
            if _swallows_rows(texts, cells, delimiter, width):
                cells = None
            elif len(cells) > 1 and all(text.count(delimiter) >= len(cells) - 1 for text in texts):
                report.remark("kept as one row, though its quotes span lines that look like rows", number)

        if cells is None:
            report.drop("a quote is not closed where its cell ends", number)
            queue.put_back(later_lines)
            continue

        if number <= _ROWS_FOR_WIDTH and len(cells) > 1:
            widths[len(cells)] += 1
        yield number, cells


def _swallows_rows(lines: list[str], cells: list[str], delimiter: str, width: int) -> bool:
    """Whether a cell of several lines comes from a stray quote that a later one, such as an inch mark, seems to close.

    Each of its lines is then a whole row by itself.
    """
    # A spreadsheet that wrote line breaks in two cells, or doubled a quote, meant what it wrote.
    spanning = [cell for cell in cells if "\n" in cell]
    if len(spanning) != 1 or '"' in spanning[0]:
        return False

    # A comma or a semicolon that belongs to the text has a space after it, or stands inside a number.
    mark = re.escape(delimiter)
    in_text = re.compile(rf'{mark}(?: |"?$)|\d{mark}\d{{3}}')
    rows = [line for line in lines if line.strip()]
    for row in rows:
        in_sentences = 0 if delimiter == "\t" else len(in_text.findall(row))
        if row.count(delimiter) - in_sentences < width - 1:
            return False

    # A tab shows nothing of the kind, so two lines also need an inch mark, or a sentence that ends before the tab.
    if delimiter == "\t" and len(rows) == 2:
        return bool(re.search(r"\b\d+$", spanning[0]) or re.search(r"[.!?:。]\t", rows[0]))
    return True


def _parse_row(line: str, queue: _LineQueue, delimiter: str) -> tuple[list[str] | None, list[_Line]]:
    """The cells of the row that begins with `line` (None if its quotes are broken), and the later lines it took."""
    if line.count('"') % 2 == 0:
        line = line.rstrip(" ")  # the csv module allows nothing after a closing quote
    later_lines = []

    def lines_of_row() -> Iterator[str]:
        yield line
        for number, text in queue:
            later_lines.append((number, text))
            yield text

    fed = (text.replace("\r", _HIDDEN_CR) + "\n" for text in lines_of_row())
    try:
        cells = next(csv.reader(fed, delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        return None, later_lines
    return [cell.replace(_HIDDEN_CR, "\r") for cell in cells], later_lines


def _tsv_rows(lines: Iterable[str], usual_tabs: int) -> Iterator[tuple[int, list[str]]]:
    """Each line with its number, together with the lines that follow for as long as a quote is open."""
    queue = _LineQueue(lines)
    for number, line in queue:
        row = [line]
        later_lines = []
        quotes = line.count('"')
        while quotes % 2 and len(row) < _MAX_LINES_IN_ROW:
            following = next(queue, None)
            if following is None:
                break
            later_lines.append(following)
            _, text = following
            row.append(text)
            quotes += text.count('"')

        # The rows after a stray quote are evidence of their own.
        if _are_several_rows(row, usual_tabs):
            queue.put_back(later_lines)
            row = [line]
        yield number, row


def _are_several_rows(lines: list[str], usual_tabs: int) -> bool:
    whole_rows = [line for line in lines if line.count("\t") >= usual_tabs]
    return len(whole_rows) > 1


def _needs_its_quotes(row: str) -> bool:
    """Whether a quoted cell holds a quote, a tab or a line break, which is when a spreadsheet quotes it."""
    return any(re.search('["\t\n]', cell[1:-1]) for cell in re.findall(_QUOTED_CELL, row))


def _quotes_are_markup(path: Path, head: list[str], job: Job) -> bool:
    """Spreadsheets quote the cells of a TSV file; in a corpus that a script wrote, quotes are text."""
    usual_tabs = mode([line.count("\t") for line in head if "\t" in line] or [1])

    markup_rows = 0
    text_rows = 0
    stray_rows = 0
    unsure_lines = []
    quotes_every_row = None  # unknown until the first line with a tab

    for number, lines in _tsv_rows(job_lines(path, job), usual_tabs):
        has_tab = "\t" in lines[0].strip()
        if quotes_every_row is None and has_tab:
            quotes_every_row = _FULLY_QUOTED_ROW.fullmatch(lines[0]) is not None
        if '"' not in lines[0]:
            if has_tab:
                quotes_every_row = False
            continue

        row = "\n".join(lines)
        if row.count('"') % 2:
            stray_rows += 1  # a row that was typed by hand may have one in either kind of file
        elif _are_several_rows(lines, usual_tabs) or not _WELL_QUOTED_ROW.fullmatch(row):
            text_rows += 1
        elif re.fullmatch(_QUOTED_CELL, row) and has_tab:
            text_rows += 1  # one side opens a quotation and the other closes one
        elif _needs_its_quotes(row):
            markup_rows += 1
        else:
            unsure_lines.append(number)

        if markup_rows + text_rows + stray_rows + len(unsure_lines) >= _MAX_ROWS_WITH_QUOTES:
            break

    if markup_rows > text_rows or (quotes_every_row and not text_rows):
        return True
    if unsure_lines and not text_rows:
        remark = f"quotes around cells are kept as text; {option('format')} csv removes them"
        job.report.remark(remark, unsure_lines[0])
    return False
