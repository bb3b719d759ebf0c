"""CSV and TSV: find the delimiter, and whether quotes are markup or text."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mode

from hf_ka.data import tables
from hf_ka.data.job import MAX_LINE, Job, Report, Rows, option
from hf_ka.data.text import job_lines
from hf_ka.errors import HfKaError

_CANDIDATES = ("\t", ",", ";", "|||", "|")
_CR = "\udc0d"  # hides a lone CR from the csv module, which would end the row there
_QUOTED = r'"(?:[^"]++|"")*+"'


def _literal(lines: Iterable[str], delimiter: str) -> Rows:
    return enumerate((line.split(delimiter) for line in lines), 1)


def _unquoted(lines: Iterable[str], delimiter: str, report: Report) -> Rows:
    """RFC 4180, except that a quote that is never closed costs one line and not the rest of the file."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    fresh = enumerate(lines, 1)
    again: deque[tuple[int, str]] = deque()

    def feed(taken: list[tuple[int, str]]) -> Iterator[str]:
        while True:
            yield taken[-1][1].replace("\r", _CR) + "\n"
            if (following := again.popleft() if again else next(fresh, None)) is None:
                return
            taken.append(following)

    while first := again.popleft() if again else next(fresh, None):
        number, line = first
        if '"' not in line:
            yield number, line.split(delimiter)
            continue
        taken = [(number, line.rstrip(" ") if line.count('"') % 2 == 0 else line)]
        try:
            cells = next(csv.reader(feed(taken), delimiter=delimiter, strict=True, skipinitialspace=True))
        except csv.Error:
            report.drop("a quote is not closed where its cell ends", number)
            again.extendleft(reversed(taken[1:]))
            continue
        if len(taken) > 1 and len(cells) > 1 and all(text.count(delimiter) >= len(cells) - 1 for _, text in taken):
            report.remark("kept as one row, though its quotes span lines that look like rows", number)
        yield number, [cell.replace(_CR, "\r") for cell in cells]


def _quotes_are_markup(path: Path, head: list[str], job: Job) -> bool:
    """Spreadsheets quote the cells of a TSV file; in a corpus that a script wrote, quotes are text."""
    cell = rf'(?:{_QUOTED}|[^"\t\n]*+)'
    sound, all_quoted = re.compile(rf"{cell}(?:\t{cell})*+"), re.compile(rf"{_QUOTED}(?:\t(?:{_QUOTED}|\d*+))*+")
    tabs = mode([line.count("\t") for line in head if "\t" in line] or [1])
    markup = text = 0
    unsure = []
    lines = enumerate(job_lines(path, job), 1)
    starts_quoted = None
    for number, line in lines:
        if starts_quoted is None and "\t" in line.strip():
            starts_quoted = bool(all_quoted.fullmatch(line))
        if '"' not in line:
            starts_quoted = starts_quoted and "\t" not in line.strip()
            continue
        record = [line]
        while sum(part.count('"') for part in record) % 2 and len(record) < 50 and (more := next(lines, None)):
            record.append(more[1])
        joined = "\n".join(record)
        rows_of_their_own = sum(part.count("\t") >= tabs for part in record) > 1
        if rows_of_their_own or not sound.fullmatch(joined):
            text += 1
        elif any(re.search('["\t\n]', found[1:-1]) for found in re.findall(_QUOTED, joined)):
            markup += 1
        else:
            unsure.append(number)
        if markup + text + len(unsure) >= 1000:
            break
    if markup > text or (starts_quoted and not text):
        return True
    if unsure and not text:
        job.report.remark(f"quotes around cells are kept as text; {option('format')} csv removes them", unsure[0])
    return False


def _find_delimiter(head: list[str], kind: str, job: Job) -> str:
    scores = {}
    for delimiter in _CANDIDATES:
        plain = delimiter == "|||" or (delimiter == "\t" and kind != "csv")
        rows = list(_literal(head, delimiter) if plain else _unquoted(head, delimiter, Report()))
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        if not widths:
            continue
        unquoted = [(place, [str(cell).strip('" ') for cell in cells]) for place, cells in rows if len(cells) > 1]
        if tables.find_header(unquoted, replace(job, report=Report(job.report.name))):
            return delimiter
        width, count = widths.most_common(1)[0]
        # Tabs and ||| do not occur in sentences; the others must part most lines, in a file that claims to be a table.
        if delimiter in ("\t", "|||"):
            if sum(widths.values()) >= len(head) / 2:
                return delimiter
        elif kind != "table" and count > len(head) / 2 and not (len(job.langs) == 1 and count < len(head)):
            scores[delimiter] = (count, width == 2)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise HfKaError(
            f"The columns of {job.report.name} could be parted by {best[0]!r} or by {best[1]!r}. "
            f"Choose with {option('delimiter')}."
        )
    return best[0] if best else "," if kind == "csv" else "\t"


def read(path: Path, job: Job, kind: str) -> Rows:
    """`kind` is csv, tsv, or table where the name does not say."""
    head = list(islice(filter(str.strip, job_lines(path, job)), tables.SAMPLE))
    hint = re.fullmatch(r'"?sep=(.)"?[,;\t]*', head[0], re.I) if head else None  # Excel's own way to say it
    delimiter = job.delimiter or (hint[1] if hint else _find_delimiter(head, kind, job))
    if len(delimiter) > 1 or job.format == "tsv":
        quoted = False
    else:
        quoted = delimiter != "\t" or job.format == "csv" or _quotes_are_markup(path, head, job)
    job.report.choose("format", "csv" if quoted else "tsv")
    job.report.choose("delimiter", repr(delimiter))
    job.report.choose("quotes", "enclose cells" if quoted else "are text")
    lines = job_lines(path, job)
    if hint:
        lines = ("" if line == hint[0] else line for line in lines)
    return tables.select(_unquoted(lines, delimiter, job.report) if quoted else _literal(lines, delimiter), job)
