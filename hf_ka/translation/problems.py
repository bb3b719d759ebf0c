"""What can go wrong with one text, and the warnings that name the texts to look at."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum

from hf_ka.terminal import get_logger

logger = get_logger(__name__)

_MOST_NAMED = 50


class Problem(Enum):
    """Each value is what the user reads."""

    PLACEHOLDER = "The model lost a placeholder, so the words around it were translated piece by piece"
    CUT = "A sentence was too long for the model, and was translated in parts"
    UNTRANSLATED = "Words that the model cannot read, or for which it wrote nothing, were left as they were"
    BAD_BYTES = "Bytes that are not valid text were found, and a blank line was written. --encoding may help"


class ProblemLog:
    """The numbers of the lines, or of the texts, that had each problem."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self.numbers: dict[Problem, list[int]] = defaultdict(list)

    def add(self, number: int, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.numbers[problem].append(number)

    def warn(self, at_limit: int) -> None:
        """`at_limit` counts the model's outputs that reached the length limit."""
        for problem in Problem:
            if problem in self.numbers:
                logger.warning("%s: %s.", problem.value, self._named(self.numbers[problem]))
        if at_limit:
            logger.warning("%d translations reached the length limit. --max-length raises it.", at_limit)

    def _named(self, numbers: list[int]) -> str:
        if len(numbers) == 1:
            return f"1 {self._unit} ({self._unit} {numbers[0]})"

        named = ", ".join(map(str, numbers[:_MOST_NAMED]))
        more = ", ..." if len(numbers) > _MOST_NAMED else ""
        return f"{len(numbers):,} {self._unit}s ({self._unit}s {named}{more})"


def warn_of_problems(problems: Iterable[Iterable[Problem]], unit: str, first_number: int, at_limit: int) -> None:
    """Warn at once, given the problems of every text in order."""
    log = ProblemLog(unit)
    for number, of_one_text in enumerate(problems, first_number):
        log.add(number, of_one_text)
    log.warn(at_limit)
