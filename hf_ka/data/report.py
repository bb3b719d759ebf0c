"""The account of how a corpus was read: what was chosen, what was kept, and what was dropped and why."""

import logging
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

logger = logging.getLogger("hf_ka.data")

MAX_EXAMPLES = 5

Place = int | str  # the number of a line, a row or an item, or else a key

_FLAGS = {"format": "data-format", "config": "dataset-config"}


def option(name: str) -> str:
    """An option as both Python and the command line spell it."""
    return f"{name}= (--{_FLAGS.get(name, name)})"


def listed(names: Sequence[object], most: int = 20) -> str:
    """Names in quotes, for a message. Long names and long lists are cut short."""
    shortened = [name[:40] if isinstance(name, str) else name for name in names[:most]]
    shown = ", ".join(map(repr, shortened)) or "none"
    if len(names) > most:
        return f"{shown} and {len(names) - most} more"
    return shown


@dataclass
class Tally:
    """How often something happened, and the first few places where it did."""

    count: int = 0
    places: list[str] = field(default_factory=list)

    def add(self, place: str) -> None:
        self.count += 1
        if len(self.places) < MAX_EXAMPLES and place not in self.places:
            self.places.append(place)


@dataclass
class Report:
    """How a corpus was read. The readers fill it in as they go."""

    name: str = "the dataset"
    unit: str = "line"  # what a position counts
    part: str = ""  # goes before each position where a corpus is several files
    choices: dict[str, list[str]] = field(default_factory=dict)
    names_languages: bool = False  # by a header or by tags, as against by the order of its columns
    kept: int = 0
    drops: dict[str, Tally] = field(default_factory=dict)
    remarks: dict[str, Tally] = field(default_factory=dict)  # about rows that were kept
    notes: list[str] = field(default_factory=list)  # about the whole corpus
    # Only of a corpus that is read for a run.
    lines: "array[int]" = field(default_factory=lambda: array("q"))  # the place of each row that is kept
    keys: dict[int, str] = field(default_factory=dict)  # by row, where its place is no number
    parts: dict[str, int] = field(default_factory=dict)  # the first row of each `part`
    coded: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)  # for each pair that had inline codes

    def keep(self, place: Place) -> None:
        self.parts.setdefault(self.part, len(self.lines))
        if isinstance(place, str):
            self.keys[len(self.lines)] = place
        self.lines.append(place if isinstance(place, int) else 0)

    def place_of(self, row: int) -> tuple[str, str]:
        """The file and the line of a row that was kept."""
        part = next(part for part, first in reversed(self.parts.items()) if first <= row)
        file = part.removesuffix(":") or " and ".join(self.choices.get("files", [self.name]))
        return file, self.keys.get(row) or str(self.lines[row])

    def choose(self, what: str, value: str) -> None:
        """Record a decision, such as the encoding or the columns."""
        chosen = self.choices.setdefault(what, [])
        if value not in chosen and len(chosen) < MAX_EXAMPLES:
            chosen.append(value)

    def drop(self, reason: str, place: Place) -> None:
        """Count a row that is left out."""
        self.drops.setdefault(reason, Tally()).add(f"{self.part}{place}")

    def remark(self, what: str, place: Place) -> None:
        """Count a row that is kept, but that the user should look at."""
        self.remarks.setdefault(what, Tally()).add(f"{self.part}{place}")

    def note(self, what: str) -> None:
        """Say something about the whole corpus, once."""
        if what not in self.notes:
            self.notes.append(what)

    @property
    def dropped(self) -> int:
        return sum(tally.count for tally in self.drops.values())

    def describe(self, tallies: dict[str, Tally]) -> list[str]:
        """One line for each reason, such as `blank source: 2 (lines 3, 8)`."""
        lines = []
        for reason, tally in tallies.items():
            unit = f"{self.unit}s" if len(tally.places) > 1 else self.unit
            places = ", ".join(tally.places)
            if tally.count > MAX_EXAMPLES:
                places += ", ..."
            lines.append(f"{reason}: {tally.count:,} ({unit} {places})")
        return lines

    def warn(self) -> None:
        """Log everything that the user should know of."""
        if self.drops:
            reasons = "; ".join(self.describe(self.drops))
            logger.warning(f"{self.name}: kept {self.kept:,}, dropped {self.dropped:,}. {reasons}.")

        for line in self.describe(self.remarks) + self.notes:
            logger.warning(f"{self.name}: {line}.")
