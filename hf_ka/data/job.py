"""What a reader is asked for, and what it found."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

logger = logging.getLogger("hf_ka.data")

# A position (line, row or entry) and one unchecked value per language.
Rows = Iterator[tuple[int, Sequence[object]]]

MAX_LINE = 1_000_000  # characters in a line, a cell or a record
MAX_DEPTH = 100  # nesting of JSON and XML
EXAMPLES = 5


def option(name: str) -> str:
    """An option as both Python and the command line spell it."""
    flag = {"format": "data-format", "config": "dataset-config"}.get(name, name)
    return f"{name}= (--{flag})"


def listed(names: Sequence[object], most: int = 20) -> str:
    shown = ", ".join(repr(name[:40] if isinstance(name, str) else name) for name in names[:most])
    return (shown or "none") + (f" and {len(names) - most} more" if len(names) > most else "")


@dataclass
class Tally:
    count: int = 0
    places: list[int] = field(default_factory=list)

    def add(self, place: int) -> None:
        self.count += 1
        if len(self.places) < EXAMPLES and place not in self.places:
            self.places.append(place)


@dataclass
class Report:
    """How a corpus was read."""

    name: str = "the dataset"
    unit: str = "line"
    choices: dict[str, str] = field(default_factory=dict)
    kept: int = 0
    drops: dict[str, Tally] = field(default_factory=dict)
    remarks: dict[str, Tally] = field(default_factory=dict)  # about rows that were kept

    def drop(self, reason: str, place: int) -> None:
        self.drops.setdefault(reason, Tally()).add(place)

    def remark(self, what: str, place: int) -> None:
        self.remarks.setdefault(what, Tally()).add(place)

    @property
    def dropped(self) -> int:
        return sum(tally.count for tally in self.drops.values())

    def describe(self, tallies: dict[str, Tally]) -> list[str]:
        lines = []
        for reason, tally in tallies.items():
            places = ", ".join(map(str, tally.places)) + (", ..." if tally.count > EXAMPLES else "")
            lines.append(f"{reason}: {tally.count:,} ({self.unit}{'s' * (len(tally.places) > 1)} {places})")
        return lines

    def warn(self) -> None:
        if self.drops:
            reasons = "; ".join(self.describe(self.drops))
            logger.warning(f"{self.name}: kept {self.kept:,}, dropped {self.dropped:,}. {reasons}.")
        for line in self.describe(self.remarks):
            logger.warning(f"{self.name}: {line}.")


@dataclass
class Job:
    """One reading of one corpus. `langs` holds two labels, or one (empty if unknown) for monolingual text."""

    langs: tuple[str, ...]
    split: str | None = None
    config: str | None = None
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    columns: Sequence[str | int] | None = None
    sheet: str | int | None = None
    role: str = "train"  # picks the split where none is named
    report: Report = field(default_factory=Report)
