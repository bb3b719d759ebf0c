"""What a reader is asked for, and what it found."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hf_ka.errors import HfKaError

logger = logging.getLogger("hf_ka.data")

# A position (line, row or entry) and one unchecked value per language.
Rows = Iterator[tuple[int, Sequence[object]]]

MAX_LINE = 1_000_000  # characters in a line, a cell or a record
MAX_DEPTH = 100  # nesting of JSON and XML
EXAMPLES = 5
_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}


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
    places: list[str] = field(default_factory=list)

    def add(self, place: str) -> None:
        self.count += 1
        if len(self.places) < EXAMPLES and place not in self.places:
            self.places.append(place)


@dataclass
class Report:
    """How a corpus was read."""

    name: str = "the dataset"
    unit: str = "line"
    part: str = ""  # goes before each position where a corpus is several files
    choices: dict[str, list[str]] = field(default_factory=dict)
    kept: int = 0
    drops: dict[str, Tally] = field(default_factory=dict)
    remarks: dict[str, Tally] = field(default_factory=dict)  # about rows that were kept
    notes: list[str] = field(default_factory=list)  # about the whole corpus

    def choose(self, what: str, value: str) -> None:
        chosen = self.choices.setdefault(what, [])
        if value not in chosen and len(chosen) < EXAMPLES:
            chosen.append(value)

    def drop(self, reason: str, place: int) -> None:
        self.drops.setdefault(reason, Tally()).add(f"{self.part}{place}")

    def remark(self, what: str, place: int) -> None:
        self.remarks.setdefault(what, Tally()).add(f"{self.part}{place}")

    @property
    def dropped(self) -> int:
        return sum(tally.count for tally in self.drops.values())

    def describe(self, tallies: dict[str, Tally]) -> list[str]:
        lines = []
        for reason, tally in tallies.items():
            places = ", ".join(tally.places) + (", ..." if tally.count > EXAMPLES else "")
            lines.append(f"{reason}: {tally.count:,} ({self.unit}{'s' * (len(tally.places) > 1)} {places})")
        return lines

    def warn(self) -> None:
        if self.drops:
            reasons = "; ".join(self.describe(self.drops))
            logger.warning(f"{self.name}: kept {self.kept:,}, dropped {self.dropped:,}. {reasons}.")
        for line in self.describe(self.remarks) + self.notes:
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
    encodings: dict[Path, str] = field(default_factory=dict)
    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        if len(self.langs) == 2 and not all(isinstance(lang, str) and lang for lang in self.langs):
            raise HfKaError("A parallel corpus needs its two languages. Set source_lang and target_lang.")
        if len(set(self.langs)) < len(self.langs):
            raise HfKaError(f"Both languages are {self.langs[0]!r}. Tell the sides apart, as in en-US and en-GB.")
        if self.columns is not None:
            given = self.columns.split(",") if isinstance(self.columns, str) else self.columns
            self.columns = [str(column).strip() for column in ([given] if isinstance(given, int) else given)]
            if len(set(self.columns)) != len(self.langs) or len(self.columns) != len(self.langs):
                wanted = "two different columns, the source's first" if len(self.langs) == 2 else "one column"
                raise HfKaError(f"{option('columns')} takes {wanted}, not {listed(self.columns)}.")
        if self.delimiter is not None:
            self.delimiter = _DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if not self.delimiter or set(self.delimiter) & set('"\r\n'):
                raise HfKaError(f"{self.delimiter!r} cannot part columns. Give {option('delimiter')} such as ; or tab.")
