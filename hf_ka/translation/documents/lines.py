"""Plain text: a line out for every line in, blank for blank, so that the two files stay aligned."""

from collections.abc import Iterable, Iterator

from hf_ka.data.text import DAMAGED
from hf_ka.terminal import printable
from hf_ka.translation.problems import Problem, ProblemLog
from hf_ka.translation.translator import TextTranslator


def translate_lines(
    blocks: Iterable[list[str]], translator: TextTranslator, problems: ProblemLog
) -> Iterator[list[str]]:
    """The translations of each block of lines."""
    number = 0
    for block in blocks:
        translations = translator.translate(["" if DAMAGED in line else line for line in block])

        for line, translation in zip(block, translations, strict=True):
            number += 1
            problems.add(number, [Problem.BAD_BYTES] if DAMAGED in line else translation.problems)
        yield [as_one_line(translation.text) for translation in translations]


def as_one_line(text: str) -> str:
    """Without anything that some reader takes for a line end, or a terminal for a command. Tabs stay."""
    cells = [printable(" ".join(cell.splitlines())) for cell in text.split("\t")]
    return "\t".join(cells).rstrip(" ")
