"""Step through a JSON document that may be too large to hold. ijson parses it; this adds the line of each value."""

from collections.abc import Iterator
from contextlib import suppress
from json import JSONDecodeError
from typing import IO

import ijson

from hf_ka.data.job import MAX_DEPTH
from hf_ka.data.report import option
from hf_ka.errors import HfKaError

CHUNK = 1 << 16
_MAX_STRING = 32_000_000  # characters

# ijson's faster C back end would refuse a whole file for one damaged character, which should cost only its record.
_IJSON = ijson.get_backend("python")
_CHANGE_OF_DEPTH = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class JsonStream:
    """A position in a JSON document, which moves forward only."""

    def __init__(self, file: IO[str], name: str) -> None:
        self.name = name
        self.line = 1
        self.event = ""  # ijson's name for what comes next, such as `start_map`; empty at the end of the file
        self._content: object = None
        self._depth = 0
        self._events = self._parse(file)
        self._advance()

    def value(self) -> object:
        """Read the next value whole."""
        builder = ijson.ObjectBuilder()
        depth = self._depth
        while True:
            builder.event(self.event, self._content)
            self._advance()
            if self._depth == depth:
                return builder.value

    def list_items(self) -> Iterator[tuple[int, object]]:
        """The line and the value of each item of the list that comes next."""
        self._advance()
        while self.event != "end_array":
            yield self.line, self.value()
        self._advance()

    def object_keys(self) -> Iterator[str]:
        """Each key of the object that comes next. The caller reads its value before it asks for another."""
        self._advance()
        while self.event != "end_map":
            key = str(self._content)
            self._advance()
            yield key
        self._advance()

    def invalid(self, why: str) -> HfKaError:
        """The error for a fault in the current line."""
        return HfKaError(f"{self.name}, line {self.line} is not valid JSON: {why}. Mend it, or set {option('format')}.")

    def _advance(self) -> None:
        self._depth += _CHANGE_OF_DEPTH.get(self.event, 0)
        if self._depth > MAX_DEPTH:
            raise too_deep(f"{self.name}, line {self.line}")

        try:
            self.event, self._content = next(self._events, ("", None))
        except (ijson.JSONError, JSONDecodeError) as error:
            why = str(error).split(" at")[0]  # the rest counts characters from the start of the file
            raise self.invalid(f"{why} (JSON allows no NaN, comments or comma before a closing bracket)") from error

    def _parse(self, file: IO[str]) -> Iterator[tuple[str, object]]:
        """ijson's events. It does not count lines, so it is given one line at a time."""
        events = ijson.sendable_list()
        parser = _IJSON.basic_parse_coro(events, multiple_values=True, use_float=True)
        has_text = False
        unparsed = 0

        try:
            while text := file.readline(CHUNK):
                # Files joined with `cat` keep their byte-order marks, and DOS tools append an end-of-file byte.
                text = text.lstrip("\ufeff").rstrip("\x1a")
                has_text = has_text or bool(text.strip())
                if text:
                    # A damaged byte goes in as a JSON escape, so that its record is counted like any other.
                    parser.send(text.encode(errors="backslashreplace"))

                unparsed = 0 if events else unparsed + len(text)
                if unparsed > _MAX_STRING:
                    raise self.invalid(f"a string is over {_MAX_STRING:,} characters long")

                yield from events
                events.clear()
                self.line += text.count("\n")

            if has_text:
                parser.close()
                yield from events
        finally:
            with suppress(ijson.JSONError):  # the caller may stop halfway
                parser.close()


def too_deep(where: str) -> HfKaError:
    return HfKaError(f"{where} is nested over {MAX_DEPTH} deep. Save the pairs as flat records.")
