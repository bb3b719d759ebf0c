"""The lines to translate, a block at a time, from a file or as they come through a pipe."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, Queue
from typing import IO

from hf_ka.data.text import DAMAGED, lines_of, open_text, read_lines
from hf_ka.errors import HfKaError

_LINES_AHEAD = 4096
_PAUSE_SECONDS = 0.05  # after so long without another line, those that have come are answered


class FileLines:
    """A file. It is read through at once, so that a bad byte is found before any work is done."""

    def __init__(self, path: Path, encoding: str | None, lang: str) -> None:
        self._path = path
        try:
            with open_text(path, str(path), encoding, [lang]) as text:
                self._encoding = text.encoding
        except HfKaError as error:
            raise HfKaError(f"{error} {_first_fault_as_utf8(path)}".strip()) from error

        for _ in read_lines(path, self._encoding):
            pass

    def blocks(self, size: int) -> Iterator[list[str]]:
        lines = read_lines(self._path, self._encoding)
        return iter(lambda: list(islice(lines, size)), [])


def _first_fault_as_utf8(path: Path) -> str:
    """Where no encoding fits, the file is most likely UTF-8 with a stray byte. This names its line."""
    with suppress(HfKaError), open_text(path, str(path), "utf-8", []) as text:
        for number, line in enumerate(lines_of(text, str(path)), 1):
            if DAMAGED in line:
                return f"The first byte that is not UTF-8 is on line {number}."
    return ""


class StreamLines:
    """A pipe or a terminal. A thread reads ahead, so that a block is whatever has come so far.

    The lines cannot be checked first, so bad bytes are marked with `DAMAGED`.
    """

    def __init__(self, source: Path | IO[bytes], encoding: str | None, lang: str) -> None:
        # None ends the lines.
        self._queue: Queue[str | Exception | None] = Queue(_LINES_AHEAD)
        threading.Thread(target=self._read, args=(source, encoding, lang), daemon=True).start()

    def blocks(self, size: int) -> Iterator[list[str]]:
        block: list[str] = []
        while True:
            try:
                item = self._queue.get(timeout=_PAUSE_SECONDS if block else None)
            except Empty:
                yield block
                block = []
                continue
            if not isinstance(item, str):
                break

            block.append(item)
            if len(block) == size:
                yield block
                block = []

        if block:
            yield block
        if item is not None:
            raise item

    def _read(self, source: Path | IO[bytes], encoding: str | None, lang: str) -> None:
        name = str(source) if isinstance(source, Path) else "The input"
        try:
            with ExitStack() as stack:
                try:
                    text = stack.enter_context(open_text(source, name, encoding, [lang]))
                except HfKaError as error:
                    raise HfKaError(f"{error} It stopped at line 1.") from error

                for line in lines_of(text, name):
                    self._queue.put(line)
        except Exception as error:  # raised again in the main thread, after the lines before it
            self._queue.put(error)
        else:
            self._queue.put(None)
