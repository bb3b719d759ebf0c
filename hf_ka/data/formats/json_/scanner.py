"""Step through a JSON document that may be too large to hold, and know the line of each value.

The json module parses every value; this only walks the outer brackets. ijson streams too, but it does not say on which
line a value begins, and the report names each dropped record by its line.
"""

import json
import re
from collections.abc import Iterator
from typing import IO

from hf_ka.data.job import MAX_DEPTH
from hf_ka.data.report import option
from hf_ka.errors import HfKaError

MAX_VALUE = 32_000_000  # characters in one value of a document, such as a whole column
CHUNK = 1 << 16

_NOT_SPACE = re.compile(r"[^\s\ufeff\x1a]")
_DECODER = json.JSONDecoder(strict=False)


def parse_value(text: str, start: int, where: str) -> tuple[object, int]:
    """The value that begins at `start`, and the index of its end. `where` names the place in a message."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise too_deep(where) from None

    # Counting brackets is much faster than walking the value, and nearly always settles it.
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > MAX_DEPTH and _is_deeper_than(MAX_DEPTH, value):
        raise too_deep(where)
    return value, end


def too_deep(where: str) -> HfKaError:
    return HfKaError(f"{where} is nested over {MAX_DEPTH} deep. Save the pairs as flat records.")


def _is_deeper_than(limit: int, value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    if limit == 0:
        return True

    children = value.values() if isinstance(value, dict) else value
    return any(_is_deeper_than(limit - 1, child) for child in children)


class Scanner:
    """A position in a JSON document, which moves forward only."""

    def __init__(self, file: IO[str], name: str) -> None:
        self.name = name
        self.line = 1
        self._file = file
        self._buffer = ""
        self._position = 0

    def peek(self) -> str:
        """The next character that is not white space, or an empty string at the end."""
        while True:
            found = _NOT_SPACE.search(self._buffer, self._position)
            if found:
                self._move_to(found.start())
                return found[0]

            self._move_to(len(self._buffer))
            if not self._read_more():
                return ""

    def take(self, *expected: str) -> str:
        """Move past the next character, which must be one of `expected`."""
        found = self.peek()
        if found not in expected:
            raise self._invalid(f"expected {' or '.join(expected)}", self.line)
        self._position += 1
        return found

    def value(self) -> object:
        """Parse the next value whole."""
        self.peek()
        while True:
            try:
                value, end = parse_value(self._buffer, self._position, f"{self.name}, line {self.line}")
            except HfKaError:
                raise
            except ValueError as error:
                self._read_more_or_fail(error)
                continue

            # A number at the end of the buffer may go on in the next chunk.
            length = end - self._position
            may_go_on = isinstance(value, int | float) and len(self._buffer) - end <= 2
            if may_go_on and self._read_more():
                continue

            self._move_to(self._position + length)
            return value

    def list_items(self) -> Iterator[tuple[int, object]]:
        """The line and the value of each item of the list that comes next."""
        for _ in self._members("[", "]"):
            yield self.line, self.value()

    def object_keys(self) -> Iterator[str]:
        """Each key of the object that comes next. The caller reads its value before it asks for another."""
        for _ in self._members("{", "}"):
            key = str(self.value())
            self.take(":")
            yield key

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        """Pauses at each member, for the caller to read it. A last comma is forgiven."""
        self.take(opening)
        while self.peek() != closing:
            yield
            if self.take(",", closing) == closing:
                return
        self.take(closing)

    def _move_to(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Forget what has been read, and at least double the rest. False at the end of the file."""
        unread = self._buffer[self._position :]
        chunk = self._file.read(max(CHUNK, len(unread)))
        self._buffer = unread + chunk
        self._position = 0
        return bool(chunk)

    def _read_more_or_fail(self, error: ValueError) -> None:
        """A value that does not parse may only be cut off by the end of the buffer."""
        error_position = getattr(error, "pos", self._position)
        line = self.line + self._buffer.count("\n", self._position, error_position)

        if len(self._buffer) - self._position > MAX_VALUE:
            raise self._invalid(f"a value is over {MAX_VALUE:,} characters or broken", line) from error
        if not self._read_more():
            reason = str(error).split(":")[0]  # the rest is a position in the buffer
            raise self._invalid(reason, line) from error

    def _invalid(self, why: str, line: int) -> HfKaError:
        return HfKaError(f"{self.name}, line {line} is not valid JSON: {why}. Mend it, or set {option('format')}.")
