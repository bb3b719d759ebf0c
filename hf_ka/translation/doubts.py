"""Reasons to look at a translation again, and the warnings that name the texts which have them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from hf_ka.terminal import get_logger, printable

logger = get_logger(__name__)

_MOST_NAMED = 50


class Problem(Enum):
    """Each value is what the user reads."""

    PLACEHOLDER = "The model lost a placeholder, so the words around it were translated piece by piece"
    CUT = "A sentence was too long for the model, and was translated in parts"
    UNTRANSLATED = "Words that the model cannot read, or for which it wrote nothing, were left as they were"
    BAD_BYTES = "Bytes that are not valid text were found, and a blank line was written. --encoding may help"
    TERM = "A term of the glossary could not be placed"


@dataclass(frozen=True)
class Doubt:
    problem: Problem
    detail: str = ""  # what it is about, such as the term

    def __str__(self) -> str:
        """One line."""
        return f"{self.problem.value}: {printable(self.detail)}" if self.detail else self.problem.value


class DoubtLog:
    """The numbers of the lines, or of the texts, that had each doubt."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self.numbers: dict[Doubt, list[int]] = defaultdict(list)

    def add(self, number: int, doubts: Iterable[Doubt]) -> None:
        for doubt in doubts:
            self.numbers[doubt].append(number)

    def warn(self, at_limit: int) -> None:
        """`at_limit` counts the model's outputs that reached the length limit."""
        for doubt, numbers in self.numbers.items():
            logger.warning("%s: %s.", doubt, self._named(numbers))
        if at_limit:
            logger.warning("%d translations reached the length limit. --max-length raises it.", at_limit)

    def _named(self, numbers: list[int]) -> str:
        if len(numbers) == 1:
            return f"1 {self._unit} ({self._unit} {numbers[0]})"

        named = ", ".join(map(str, numbers[:_MOST_NAMED]))
        more = ", ..." if len(numbers) > _MOST_NAMED else ""
        return f"{len(numbers):,} {self._unit}s ({self._unit}s {named}{more})"


def warn_of_doubts(doubts: Iterable[Iterable[Doubt]], unit: str, first_number: int, at_limit: int) -> None:
    """Warn at once, given the doubts of every text in order."""
    log = DoubtLog(unit)
    for number, of_one_text in enumerate(doubts, first_number):
        log.add(number, of_one_text)
    log.warn(at_limit)
