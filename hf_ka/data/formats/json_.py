"""JSON Lines and JSON documents, read one record at a time, in the shapes that people and pandas give them."""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from hf_ka.data import records, tables
from hf_ka.data.formats.json_records import (
    ITEM,
    Found,
    KeyPath,
    Record,
    RecordFinder,
    nearest_record,
    sides_in,
    stated_languages,
)
from hf_ka.data.formats.json_stream import CHUNK, JsonStream, too_deep
from hf_ka.data.job import MAX_DEPTH, Job, Rows
from hf_ka.data.records import Records
from hf_ka.data.text import job_lines, job_text
from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject

_DECODER = json.JSONDecoder(strict=False)  # lets a string hold a tab as it is

_Located = tuple[int, Found]  # with its line

_SPLIT_NAME = re.compile(r"(?:train(?:ing)?|dev|val(?:id(?:ation)?)?|(?:dev)?test|eval)(?:[-_]?(?:set|data))?", re.I)
_MAX_UNMATCHED = 1000  # items of a list that are held back until it shows whether it is a list of records


def read(path: Path, job: Job, kind: str) -> Rows:
    """`kind` is json or jsonl, as the file's name says."""
    by_line = _is_json_lines(path, job, kind)
    job.report.choose("format", "jsonl" if by_line else "json")

    if by_line:
        values = _records_in_items(_values_by_line(path, job), RecordFinder(job), str(path), job)
    else:
        values = _records_in(path, job)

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


def _records_in(path: Path, job: Job) -> Records:
    """The records of a file that holds one JSON document, or several in a row."""
    finder = RecordFinder(job)
    with job_text(path, job) as file:
        stream = JsonStream(file, str(path))
        while stream.event:
            if stream.event == "start_array":
                yield from _records_in_items(stream.list_items(), finder, str(path), job)
            elif stream.event == "start_map":
                yield from _of_one_split(_Document(stream, finder, job).records(), str(path), job)
            else:
                raise stream.invalid("expected [ or {")


def _records_in_items(items: Records, finder: RecordFinder, name: str, job: Job) -> Records:
    """The records in each item of a top-level list, or in each line of JSON Lines."""

    def located() -> Iterator[_Located]:
        for line, item in items:
            if finder.is_plain_record(item):
                yield line, Found((ITEM,), item)
                continue

            for found in finder.find(item, (ITEM,), {}) or [Found((ITEM,), nearest_record(item))]:
                yield line, found

    return _of_one_split(located(), name, job, is_list=True)


def _of_one_split(located: Iterable[_Located], name: str, job: Job, *, is_list: bool = False) -> Records:
    """The records of the split that was named. Without a name, records of two splits are never mixed.

    `is_list` says that the document is a list, whose own items belong to any split.
    """
    first_split = None
    first_list = None
    any_found = False

    for line, found in located:
        if is_list and found.path == (ITEM,):
            any_found = True
            yield line, found.record
            continue

        if job.split is None:
            split = _split_of(found.path)
            first_split = first_split or split
            if split and split != first_split:
                raise HfKaError(
                    f"{name} has records under {first_split!r} and under {split!r}. "
                    f"Choose with split= ({Path(name).name}:{split})."
                )
        elif job.split not in found.path[:-1]:
            continue

        if found.path[-1:] == (ITEM,):
            first_list = first_list or found.path
            if found.path != first_list:
                job.report.note("the records of several lists are read together; split= (NAME:KEY) picks one")

        any_found = True
        yield line, found.record

    if job.split is not None and not any_found:
        raise HfKaError(f"{name} has no list of records under {job.split!r}. Check the split's name.")


def _split_of(path: KeyPath) -> str | None:
    """Any list at the top of a document counts as a split. Deeper down, only a key such as `train` makes one."""
    if len(path) > 1 and path[0] != ITEM and path[1] == ITEM:
        return path[0]
    return next((key for key in path[:-1] if key != ITEM and _SPLIT_NAME.fullmatch(key)), None)


class _Document:
    """One top-level object. Its lists of records are streamed, and all the rest of it is held in memory."""

    def __init__(self, stream: JsonStream, finder: RecordFinder, job: Job) -> None:
        self._stream = stream
        self._finder = finder
        self._job = job
        self._has_lists = False

    def records(self) -> Iterator[_Located]:
        line = self._stream.line
        members = yield from self._read_object((), {})

        if not self._has_lists:
            yield from self._records_without_lists(members, line)
        else:
            for found in self._finder.find_in_members(dict(members.items()), (), {}, has_lists=True):
                yield line, found

    def _read_object(self, path: KeyPath, outer: Record) -> Generator[_Located, None, JsonObject]:
        """Yield the records of the object's lists, and return its other members."""
        stream = self._stream
        members: JsonObject = {}
        is_record = False  # then the lists that it holds, such as other translations, are no part of the corpus

        for key in stream.object_keys():
            if stream.event == "start_map" and not is_record:
                members[key] = yield from self._read_object((*path, key), stated_languages(members, outer))
            elif stream.event == "start_array" and not is_record:
                items = yield from self._read_list((*path, key), members, stated_languages(members, outer))
                if items is not None:
                    members[key] = items
            else:
                members[key] = stream.value()
                is_record = is_record or (bool(path) and self._finder.has_language({key: members[key]}))
        return members

    def _read_list(
        self, path: KeyPath, beside: JsonObject, outer: Record
    ) -> Generator[_Located, None, list[object] | None]:
        """Yield the records of a list that holds some, or else return the list."""
        items = self._stream.list_items()
        first = list(islice(items, 1))
        first_value = first[0][1] if first else None
        items = chain(first, items)
        if not isinstance(first_value, dict | list):
            return [value for _, value in items]

        # Rows without labels are taken for the corpus only at the top of the document, or where the user points.
        item_path = (*path, ITEM)
        is_bare_row = isinstance(first_value, list) and not self._finder.find(first_value, item_path, outer)
        is_table = is_bare_row and (len(path) == 1 or self._job.split in path)

        # pandas' orient="split" names the columns first, and then gives rows as lists.
        if isinstance(first_value, list) and isinstance(beside.get("columns"), list):
            is_table = True
            yield first[0][0], Found(item_path, beside["columns"])

        held_back: list[tuple[int, object]] = []
        holds_records = is_table
        for line, item in items:
            found = self._finder.find(item, item_path, outer)
            if not found:
                held_back.append((line, item))

            is_too_long_to_hold = len(held_back) > _MAX_UNMATCHED and not is_bare_row
            holds_records = holds_records or bool(found) or is_too_long_to_hold
            if holds_records:
                self._has_lists = True
                for held_line, held in held_back:
                    yield held_line, Found(item_path, nearest_record(held))
                held_back.clear()
                yield from ((line, one) for one in found)

        return None if holds_records else [item for _, item in held_back]

    def _records_without_lists(self, members: JsonObject, line: int) -> Iterator[_Located]:
        rows = _rows_of_columns(members, self._stream.name)
        if rows is not None:
            self._job.report.unit = "row"
            yield from enumerate((Found((ITEM,), row) for row in rows), 1)
            return

        found = self._finder.find(members, (), {})
        records = [Found((ITEM,), row) for row in _records_by_id(members)]
        found = found or records or [Found((), nearest_record(members))]
        if len(found) == 1:
            yield line, found[0]
        else:
            self._job.report.unit = "row"
            yield from enumerate(found, 1)


def _objects_in(members: JsonObject) -> dict[str, JsonObject]:
    """The members, if there are several and all are objects."""
    objects = {key: value for key, value in members.items() if isinstance(value, dict)}
    return objects if len(objects) == len(members) > 1 else {}


def _records_by_id(members: JsonObject) -> list[JsonObject]:
    if isinstance(members.get("translation"), dict):
        return []
    return list(_objects_in(members).values())


def _rows_of_columns(members: JsonObject, name: str) -> list[JsonObject] | None:
    """The rows of an object that holds a table column by column. None for any other object."""
    translation = members.get("translation")
    columns = translation if isinstance(translation, dict) else members

    lists = {key: value for key, value in columns.items() if isinstance(value, list)}
    holds_objects = any(isinstance(item, dict) for item in chain.from_iterable(column[:1] for column in lists.values()))
    if lists and len(lists) == len(columns) and not holds_objects:
        return _rows_of_lists(lists, name)

    objects = _objects_in(members)
    if objects and all(key.isdecimal() for key in chain.from_iterable(objects.values())):
        return _rows_of_indexed_columns(objects)
    return None


def _rows_of_lists(columns: dict[str, list[object]], name: str) -> list[JsonObject]:
    """One list a column. `name` is what to call the file in a message."""
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{key!r} has {len(column):,}" for key, column in columns.items())
        raise HfKaError(f"The lists in {name} are not aligned: {lengths}. Make them equally long.")

    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _rows_of_indexed_columns(columns: dict[str, JsonObject]) -> list[JsonObject]:
    """pandas' default layout, in which each column maps row numbers to values."""
    row_numbers = dict.fromkeys(chain.from_iterable(columns.values()))

    rows: list[JsonObject] = []
    for number in row_numbers:
        rows.append({name: column.get(number) for name, column in columns.items()})
    return rows
