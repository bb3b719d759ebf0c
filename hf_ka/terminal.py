"""Text for a terminal: tables, and names that are safe to print."""

import logging
import re
from collections.abc import Sequence
from typing import TextIO

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_COLUMN_GAP = "  "


def printable(text: str) -> str:
    """Replace control characters with spaces, so that a name or a sentence cannot steer the terminal."""
    return _CONTROL_CHARACTER.sub(" ", text)


def printable_lines(text: str) -> str:
    """Likewise, but line feeds and tabs stay."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0] if match[0] in "\n\t" else " ", text)


def get_logger(name: str) -> logging.Logger:
    """A module's logger. Its messages may quote a name or a sentence of the user's, and any handler may print them."""
    logger = logging.getLogger(name)
    logger.addFilter(_make_printable)
    return logger


def _make_printable(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if printable_lines(message) != message:
        record.msg = printable_lines(message)
        record.args = ()
    return True


class PrintableStream:
    """Stands for standard output or standard error, and passes on only what `printable_lines` leaves."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(printable_lines(text))

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def format_table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Lay out rows in columns. The first row is the header; the columns in `right` are aligned to the right."""
    header, *body = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * width for width in widths]

    return "\n".join(_format_row(row, widths, right) for row in (header, rule, *body))


def _format_row(row: Sequence[str], widths: Sequence[int], right: Sequence[int]) -> str:
    cells = []
    for column, cell in enumerate(row):
        if column in right:
            cells.append(cell.rjust(widths[column]))
        else:
            cells.append(cell.ljust(widths[column]))
    return _COLUMN_GAP.join(cells).rstrip()
