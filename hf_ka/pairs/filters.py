"""The chain of filters that every training pair passes, whatever its origin.

A new filter is a function and a row in `FILTERS`. The two that need the tokenizer, for a pair's length and for its
characters, come last, in `CorpusBuilder`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hf_ka.corpus.corpus import PairOrigin
from hf_ka.data.pairs import HeldOut

SCORED = "in a dev, keep or test set"

_LOOP_GRAM = 8  # characters
_LOOP_MARGIN = 0.3  # how much more a translation may repeat itself than its source does
_LENGTH_SLACK = 8  # characters, so that very short sentences are not judged by a ratio


class Translated(NamedTuple):
    """A pair as it was written: a back-translation's `output` is its source."""

    original: str
    output: str
    usual_ratio: float  # characters of output for each of the original, in the user's own pairs
    held_out: HeldOut


def _is_scored(pair: Translated) -> bool:
    return pair.held_out.forbids([pair.original, pair.output])


def _is_empty(pair: Translated) -> bool:
    return not pair.output.strip()


def _is_copied(pair: Translated) -> bool:
    return pair.output.casefold().split() == pair.original.casefold().split()


def loops(original: str, output: str) -> bool:
    return _repetition(output) > _repetition(original) + _LOOP_MARGIN


def _has_wrong_length(pair: Translated) -> bool:
    expected = pair.usual_ratio * len(pair.original)
    return not expected / 2 - _LENGTH_SLACK <= len(pair.output) <= expected * 2 + _LENGTH_SLACK


def _repetition(text: str) -> float:
    """The share of the text's n-grams that repeat an earlier one."""
    grams = [text[start : start + _LOOP_GRAM] for start in range(len(text) - _LOOP_GRAM + 1)]
    return 1 - len(set(grams)) / len(grams) if grams else 0.0


_WITHOUT_REFERENCE = (PairOrigin.UNLABELLED, PairOrigin.SPLICED, PairOrigin.BACK_TRANSLATED)

# The reason that is counted, the test, and the origins that it applies to.
FILTERS: list[tuple[str, Callable[[Translated], bool], Collection[PairOrigin]]] = [
    (SCORED, _is_scored, set(PairOrigin) - {PairOrigin.MADE_UP}),
    # What the model itself writes for nonsense gives no reference away, and a test set must not change a training.
    (SCORED, lambda pair: pair.held_out.forbids([pair.original]), [PairOrigin.MADE_UP]),
    ("empty", _is_empty, (*_WITHOUT_REFERENCE, PairOrigin.SELF_TRANSLATED, PairOrigin.MADE_UP)),
    ("copied", _is_copied, _WITHOUT_REFERENCE),
    ("looping", lambda pair: loops(pair.original, pair.output), (*_WITHOUT_REFERENCE, PairOrigin.SELF_TRANSLATED)),
    ("wrong length", _has_wrong_length, _WITHOUT_REFERENCE),
]


@dataclass
class FilterChain:
    held_out: HeldOut = field(default_factory=HeldOut)
    counts: Counter[str] = field(default_factory=Counter)  # kept pairs by their origin, dropped ones by the reason

    def passes(self, source: str, target: str, origin: PairOrigin, usual_ratio: float = 1.0) -> bool:
        """`usual_ratio` is of target characters to source characters."""
        pair = Translated(source, target, usual_ratio, self.held_out)
        if origin == PairOrigin.BACK_TRANSLATED:
            pair = Translated(target, source, 1 / usual_ratio, self.held_out)

        reason = next((reason for reason, drops, origins in FILTERS if origin in origins and drops(pair)), None)
        self.counts[reason or origin.value] += 1
        return reason is None

    def passing(
        self, pairs: Iterable[tuple[str, str]], origin: PairOrigin, usual_ratio: float = 1.0
    ) -> Iterator[tuple[str, str]]:
        return (pair for pair in pairs if self.passes(*pair, origin, usual_ratio))

    def summary(self) -> str:
        return ", ".join(f"{count} {outcome}" for outcome, count in self.counts.items()) or "none was made"
