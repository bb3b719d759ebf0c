"""JSON documents by version 1 of the reading rules, which looks no deeper than one key. Stored runs depend on it."""

from collections import deque
from itertools import chain, islice
from pathlib import Path

from hf_ka.data.columns.records import Records
from hf_ka.data.formats.json_.columns import rows_of_indexed_columns, rows_of_lists
from hf_ka.data.formats.json_.scanner import Scanner
from hf_ka.data.job import Job
from hf_ka.data.text import job_text
from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject


def records_in(path: Path, job: Job) -> Records:
    """The records of a file that holds one JSON document, or several in a row."""
    with job_text(path, job) as file:
        scanner = Scanner(file, str(path))
        while scanner.peek():
            if scanner.peek() == "[":
                yield from scanner.list_items()
            elif scanner.peek() == "{":
                yield from _records_in_object(scanner, job)
            else:
                scanner.take("[", "{")  # raises the error


def _records_in_object(scanner: Scanner, job: Job) -> Records:
    """A list of records under one of the object's keys is streamed. Any other object is read whole."""
    line = scanner.line
    members: JsonObject = {}  # all but the lists of records
    records_key = None

    for key in scanner.object_keys():
        if scanner.peek() != "[":
            members[key] = scanner.value()
            continue

        items = scanner.list_items()
        first = list(islice(items, 1))
        first_value = first[0][1] if first else None
        if not isinstance(first_value, dict | list):
            members[key] = [value for _, value in chain(first, items)]
            continue
        if job.split not in (None, key):
            deque(items, maxlen=0)  # skips the list
            continue

        if records_key is not None:
            raise HfKaError(
                f"{scanner.name} has records under {records_key!r} and under {key!r}. "
                f"Choose with split= ({Path(scanner.name).name}:{key})."
            )
        records_key = key

        # pandas' orient="split" names the columns first, and then gives rows as lists.
        if isinstance(first_value, list) and isinstance(members.get("columns"), list):
            yield line, members["columns"]
        yield from chain(first, items)

    if records_key is not None:
        return
    if job.split is not None:
        raise HfKaError(f"{scanner.name} has no list of records under {job.split!r}. Check the split's name.")
    yield from _records_in_members(members, line, scanner.name, job)


def _records_in_members(members: JsonObject, line: int, name: str, job: Job) -> Records:
    """An object that holds one list a language, one object a language, records by id, or is a record itself."""
    translation = members.get("translation")
    columns = translation if isinstance(translation, dict) else members
    lists = {key: value for key, value in columns.items() if isinstance(value, list)}
    objects = {key: value for key, value in members.items() if isinstance(value, dict)}

    if lists and len(lists) == len(columns):
        rows = rows_of_lists(lists, name)
    elif len(objects) < len(members) or len(objects) < 2:
        yield line, members
        return
    elif all(key.isdecimal() for key in chain.from_iterable(objects.values())):
        rows = rows_of_indexed_columns(objects)
    elif isinstance(translation, dict):
        rows = [members]
    else:
        rows = list(objects.values())

    job.report.unit = "row"
    yield from enumerate(rows, 1)
