"""CSV and TSV: find the delimiter, and read the table.

CleverCSV's dialect detection was tried and is not used. One stray quote makes it give up quoting for the whole file,
which misreads the sound rows without a word, and it splits `|||` into three.
"""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hf_ka.data.columns import tables
from hf_ka.data.columns.headers import find_header
from hf_ka.data.formats.quoting import quotes_are_markup, split_literally, split_quoted
from hf_ka.data.job import Job, Row, Rows
from hf_ka.data.report import Report, option
from hf_ka.data.text import job_lines
from hf_ka.errors import HfKaError

_DELIMITERS = ("\t", ",", ";", "|||", "|")
_NEVER_IN_SENTENCES = ("\t", "|||")
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)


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
    rows = split_quoted(lines, delimiter, job.report) if is_quoted else split_literally(lines, delimiter)
    return tables.select(rows, job)


def _is_quoted(path: Path, head: list[str], delimiter: str, job: Job) -> bool:
    if len(delimiter) > 1 or job.format == "tsv":
        return False
    if delimiter != "\t" or job.format == "csv":
        return True
    return quotes_are_markup(path, head, job)


def _find_delimiter(head: list[str], kind: str, job: Job) -> str:
    """The delimiter that shows a header, or else the one that parts the most lines evenly."""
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


def _rows_parted_by(delimiter: str, head: list[str], kind: str) -> list[Row]:
    """The rows that would have more than one cell."""
    if delimiter == "|||" or (delimiter == "\t" and kind != "csv"):
        rows = split_literally(head, delimiter)
    else:
        rows = split_quoted(head, delimiter, Report())
    return [(place, cells) for place, cells in rows if len(cells) > 1]


def _has_header(rows: list[Row], job: Job) -> bool:
    unquoted = []
    for place, cells in rows:
        unquoted.append((place, [str(cell).strip('" ') for cell in cells]))

    trial = replace(job, report=Report(job.report.name))
    return find_header(unquoted, trial) is not None
