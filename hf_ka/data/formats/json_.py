"""JSON Lines, and JSON documents read one record at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any

from hf_ka.data import records, tables
from hf_ka.data.job import MAX_DEPTH, Job, Rows, option
from hf_ka.data.text import job_lines, job_text
from hf_ka.errors import HfKaError

MAX_VALUE = 32_000_000  # characters in one value of a document, such as a whole column
_CHUNK = 1 << 16
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_decode = json.JSONDecoder(strict=False).raw_decode

Records = Iterator[tuple[int, Any]]


def _parse(text: str, start: int, where: str) -> tuple[Any, int]:
    try:
        value, end = _decode(text, start)
    except RecursionError:
        level: list[Any] = [None]
    else:
        level = [value] if text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH else []
        for _ in range(MAX_DEPTH if level else 0):
            inner = chain.from_iterable(item.values() if isinstance(item, dict) else item for item in level)
            level = [item for item in inner if isinstance(item, dict | list)]
    if level:
        raise HfKaError(f"{where} is nested over {MAX_DEPTH} deep. Save the pairs as flat records.")
    return value, end


def _lines(path: Path, job: Job) -> Records:
    for number, line in enumerate(job_lines(path, job), 1):
        if not (line := line.strip().removesuffix(",")):
            job.report.drop("blank", number)
            continue
        try:
            value, end = _parse(line, 0, f"{path}, line {number}")
        except HfKaError:
            raise
        except ValueError:
            end = 0
        if end == len(line):
            yield number, value
        else:
            job.report.drop("not valid JSON", number)


class _Document:
    """Steps through the outer brackets of a document and leaves each value inside them to the json module."""

    def __init__(self, file: IO[str], name: str) -> None:
        self.file, self.name = file, name
        self.text, self.at, self.line = "", 0, 1

    def _more(self) -> bool:
        chunk = self.file.read(max(_CHUNK, len(self.text) - self.at))
        self.text, self.at = self.text[self.at :] + chunk, 0
        return bool(chunk)

    def _advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def _invalid(self, why: str, line: int) -> HfKaError:
        return HfKaError(f"{self.name}, line {line} is not valid JSON: {why}. Mend it, or set {option('format')}.")

    def peek(self) -> str:
        while True:
            self._advance(_SPACE.match(self.text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._more():
                return self.text[self.at : self.at + 1]

    def take(self, *expected: str) -> str:
        if (found := self.peek()) not in expected:
            raise self._invalid(f"expected {' or '.join(expected)}", self.line)
        self.at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _parse(self.text, self.at, f"{self.name}, line {self.line}")
                # A number at the end of the buffer may go on in the next chunk.
                if len(self.text) - end > 2 or not isinstance(value, int | float):
                    self._advance(end)
                    return value
                length = end - self.at
                if not self._more():
                    self._advance(length)
                    return value
            except HfKaError:
                raise
            except ValueError as error:
                line = self.line + self.text.count("\n", self.at, getattr(error, "pos", self.at))
                if len(self.text) - self.at > MAX_VALUE or not self._more():
                    too_long = len(self.text) - self.at > MAX_VALUE
                    why = f"a value is over {MAX_VALUE:,} characters or broken" if too_long else str(error)
                    raise self._invalid(why.split(":")[0], line) from error

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Pauses at each member, for the caller to read it. A last comma is forgiven."""
        self.take(opening)
        while self.peek() != closing:
            yield
            if self.take(",", closing) == closing:
                return
        self.take(closing)

    def items(self) -> Records:
        for _ in self.members("[", "]"):
            yield self.line, self.value()


def _object(document: _Document, job: Job) -> Records:
    """An object that is a record, holds a list of records, or holds one list a language."""
    line, rest, found = document.line, {}, None
    for _ in document.members("{", "}"):
        key = str(document.value())
        document.take(":")
        if document.peek() != "[":
            rest[key] = document.value()
            continue
        items = document.items()
        first = list(islice(items, 1))
        if not first or not isinstance(first[0][1], dict | list):
            rest[key] = [value for _, value in chain(first, items)]
        elif job.split not in (None, key):
            for _ in items:
                pass
        elif found is not None:
            raise HfKaError(
                f"{document.name} has records under {found!r} and under {key!r}. "
                f"Choose with split= ({Path(document.name).name}:{key})."
            )
        else:
            found = key
            if isinstance(first[0][1], list) and isinstance(rest.get("columns"), list):  # pandas, orient="split"
                yield line, rest["columns"]
            yield from chain(first, items)
    if found is not None:
        return
    if job.split is not None:
        raise HfKaError(f"{document.name} has no list of records under {job.split!r}. Check the split's name.")
    columns = rest["translation"] if isinstance(rest.get("translation"), dict) else rest
    if columns and all(isinstance(value, list) for value in columns.values()):
        if len({len(value) for value in columns.values()}) > 1:
            lengths = ", ".join(f"{key!r} has {len(value):,}" for key, value in columns.items())
            raise HfKaError(f"The lists in {document.name} are not aligned: {lengths}. Make them equally long.")
        job.report.unit = "row"
        yield from enumerate((dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())), 1)
    elif len(rest) > 1 and all(isinstance(value, dict) for value in rest.values()):
        job.report.unit = "row"
        if all(key.isdecimal() for value in rest.values() for key in value):  # pandas' default
            index = dict.fromkeys(key for value in rest.values() for key in value)
            yield from enumerate(({name: value.get(key) for name, value in rest.items()} for key in index), 1)
        else:
            yield from enumerate([rest] if columns is not rest else rest.values(), 1)
    else:
        yield line, rest


def _documents(path: Path, job: Job) -> Records:
    with job_text(path, job) as file:
        document = _Document(file, str(path))
        while opening := document.peek():
            if opening not in "[{":
                document.take("[", "{")
            yield from document.items() if opening == "[" else _object(document, job)


def _is_lines(path: Path, job: Job, kind: str) -> bool:
    """Each kind is often saved under the other's name."""
    with job_text(path, job) as file:
        head = [line.strip() for line in file.read(_CHUNK).split("\n") if line.strip()]
    if not head or job.split or head[0] in ("[", "{") or re.match(r"\[\s*[\[{]", head[0]):
        return False
    return kind == "jsonl" or (len(head) > 1 and head[0][0] + head[0][-1] in ("{}", "[]"))


def read(path: Path, job: Job, kind: str) -> Rows:
    by_line = _is_lines(path, job, kind)
    job.report.choose("format", "jsonl" if by_line else "json")
    found = _lines(path, job) if by_line else _documents(path, job)
    first = list(islice(found, 1))
    if first and isinstance(first[0][1], list):
        rows = ((place, row if isinstance(row, list) else [row]) for place, row in chain(first, found))
        return tables.select(rows, job)
    return records.select(chain(first, found), job)
