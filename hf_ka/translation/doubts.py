"""Reasons to look at a translation again, and how they reach the user: as warnings, and as a file."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NotRequired, TextIO, TypedDict

from hf_ka.terminal import get_logger, printable

logger = get_logger(__name__)

_MOST_NAMED = 50


class Problem(Enum):
    """Each value is what the user reads."""

    PLACEHOLDER = "The model lost a placeholder or a name, so the words around it were translated piece by piece"
    CUT = "A sentence was too long for the model, and was translated in parts"
    UNTRANSLATED = "Words were left untranslated"
    BAD_BYTES = "Bytes that are not valid text were found, and a blank line was written. --encoding may help"
    TERM = "A term of the glossary could not be placed"
    NUMBER = "A number differs from the source"
    UNIT = "A unit differs from the source"
    LOOP = "The model repeated itself"
    LETTER = "A word lacks a letter that the model cannot write"
    SHORT = "The translation is much shorter than the source"
    LIMIT = "The translation reached the length limit, which --max-length raises"


@dataclass(frozen=True)
class Doubt:
    problem: Problem
    detail: str = ""  # what it is about, such as the term

    def __str__(self) -> str:
        """One line."""
        return f"{self.problem.value}: {printable(self.detail)}" if self.detail else self.problem.value


@dataclass(frozen=True)
class Translation:
    text: str
    doubts: Sequence[Doubt] = ()
    confidence: float = 1.0


class DoubtRecord(TypedDict):
    """A line of the file that `--doubts` names."""

    line: int
    id: NotRequired[str]  # of an XLIFF unit
    confidence: float
    reasons: list[str]


def record_of(line: int, translation: Translation) -> DoubtRecord:
    reasons = [str(doubt) for doubt in translation.doubts]
    return {"line": line, "confidence": round(translation.confidence, 4), "reasons": reasons}


def open_records(path: str | Path, append: bool = False) -> TextIO:
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    return open(path, "a" if append else "w", encoding="utf-8", newline="\n")


def write_record(record: DoubtRecord, file: TextIO) -> None:
    """In ASCII, so that no character of a user's text can end the line or steer a terminal."""
    file.write(json.dumps(record) + "\n")
    file.flush()


class DoubtLog:
    """The lines, the texts or the units that had each doubt. All are also written to `file`, doubted or not."""

    def __init__(self, unit: str, file: TextIO | None = None) -> None:
        self._unit = unit
        self._file = file
        self.names: dict[Doubt, list[str]] = defaultdict(list)

    def add(self, line: int, translation: Translation, unit_id: str | None = None) -> None:
        # One warning a term, since the remedy is in the glossary. For the others, one a problem.
        kinds = [doubt if doubt.problem == Problem.TERM else Doubt(doubt.problem) for doubt in translation.doubts]
        for kind in dict.fromkeys(kinds):
            self.names[kind].append(printable(unit_id or str(line)))

        if self._file:
            record = record_of(line, translation)
            if unit_id is not None:
                record["id"] = unit_id
            write_record(record, self._file)

    def warn(self) -> None:
        for doubt, names in self.names.items():
            logger.warning("%s: %s.", doubt, self._named(names))

    def _named(self, names: list[str]) -> str:
        if len(names) == 1:
            return f"1 {self._unit} ({self._unit} {names[0]})"

        more = ", ..." if len(names) > _MOST_NAMED else ""
        return f"{len(names):,} {self._unit}s ({self._unit}s {', '.join(names[:_MOST_NAMED])}{more})"


def warn_of_doubts(translations: Iterable[Translation], unit: str, first_number: int) -> None:
    """Warn at once, given every translation in order."""
    log = DoubtLog(unit)
    for number, translation in enumerate(translations, first_number):
        log.add(number, translation)
    log.warn()
