"""Plain-text tables."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """A name or a sentence must not be able to steer the terminal."""
    return "".join(" " if ord(c) < 32 or 127 <= ord(c) < 160 else c for c in text)


def format_table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """The first row is the header; the columns in `right` hold numbers."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [[(c.rjust if i in right else c.ljust)(widths[i]) for i, c in enumerate(row)] for row in rows]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(line).rstrip() for line in lines)
