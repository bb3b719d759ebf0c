"""JSON Lines, and JSON documents read one record at a time."""

import json
import re
from itertools import chain, islice
from pathlib import Path

from hf_ka.data.columns import records, tables
from hf_ka.data.columns.records import Records
from hf_ka.data.formats.json_.documents import records_in, records_in_items
from hf_ka.data.formats.json_.nesting import RecordFinder
from hf_ka.data.formats.json_.scanner import CHUNK, JsonStream, too_deep
from hf_ka.data.formats.json_.sides import sides_in
from hf_ka.data.job import MAX_DEPTH, Job, Rows
from hf_ka.data.text import job_lines, job_text
from hf_ka.errors import HfKaError

_DECODER = json.JSONDecoder(strict=False)  # lets a string hold a tab as it is


def read(path: Path, job: Job, kind: str) -> Rows:
    """`kind` is json or jsonl, as the file's name says."""
    by_line = _is_json_lines(path, job, kind)
    job.report.choose("format", "jsonl" if by_line else "json")

    if by_line:
        values = records_in_items(_values_by_line(path, job), RecordFinder(job), str(path), job)
    else:
        values = records_in(path, job)

    first = list(islice(values, 1))
    is_table = any(isinstance(value, list) for _, value in first)
    values = chain(first, values)
    if is_table:
        return tables.select(_as_cells(values), job)
    return records.select(values, job)


def load_whole(path: Path, lang: str, job: Job, kind: str) -> object:
    """A file in one language as one value. JSON Lines give a list. `kind` is as in `read`."""
    with job_text(path, job, [lang]) as file:
        stream = JsonStream(file, str(path))
        values = []
        while stream.event:
            values.append(stream.value())

    is_one_document = len(values) == 1 and (kind != "jsonl" or isinstance(values[0], list))
    return values[0] if is_one_document else values


def _as_cells(values: Records) -> Rows:
    for place, value in values:
        yield place, value if isinstance(value, list) else [value]


def _is_json_lines(path: Path, job: Job, kind: str) -> bool:
    """Each kind is often saved under the other's name."""
    with job_text(path, job) as file:
        lines = [line.strip() for line in file.read(CHUNK).split("\n") if line.strip()]
    if not lines or job.split:
        return False

    first = lines[0]
    opens_a_document = first in ("[", "{") or re.match(r"\[\s*[\[{]", first)
    if opens_a_document and not (len(lines) > 1 and _is_list_of_sides(first)):
        return False

    is_whole_value = first[0] + first[-1] in ("{}", "[]")
    return kind == "jsonl" or (is_whole_value and len(lines) > 1)


def _is_list_of_sides(line: str) -> bool:
    try:
        return len(sides_in(_parse_line(line, ""))) > 1
    except ValueError:
        return False


def _values_by_line(path: Path, job: Job) -> Records:
    for number, line in enumerate(job_lines(path, job), 1):
        line = line.strip().removesuffix(",")
        if not line:
            job.report.drop("blank", number)
            continue

        try:
            value = _parse_line(line, f"{path}, line {number}")
        except HfKaError:
            raise
        except ValueError:
            job.report.drop("not valid JSON", number)
        else:
            yield number, value


def _parse_line(line: str, where: str) -> object:
    """One line of JSON Lines. `where` names it in a message."""
    try:
        value = _DECODER.decode(line)
    except RecursionError:
        raise too_deep(where) from None

    # Counting brackets is much faster than walking the value, and nearly always settles it.
    if line.count("[") + line.count("{") > MAX_DEPTH and _is_deeper_than(MAX_DEPTH, value):
        raise too_deep(where)
    return value


def _is_deeper_than(limit: int, value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    if limit == 0:
        return True

    children = value.values() if isinstance(value, dict) else value
    return any(_is_deeper_than(limit - 1, child) for child in children)
