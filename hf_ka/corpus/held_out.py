"""The sentences on which a run is scored, and which it therefore must not learn."""

from collections.abc import Iterable
from dataclasses import dataclass

from hf_ka.data.pairs import sentence_key


@dataclass(frozen=True)
class HeldOut:
    """Both hold `sentence_key`s of sources."""

    deciding: frozenset[str] = frozenset()  # of the dev and keep sets
    test: frozenset[str] = frozenset()  # only counted: leaving them out would make the training depend on the test set

    def forbids(self, sides: Iterable[str]) -> bool:
        """Either side of a pair counts, since the source of one direction is the target of its reverse."""
        return any(sentence_key(side) in self.deciding for side in sides)

    def test_sources_in(self, sentences: Iterable[str]) -> set[str]:
        return {key for key in map(sentence_key, sentences) if key in self.test}
