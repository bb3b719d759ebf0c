"""The sentences on which a run is scored, and which it therefore must not learn."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from datasets import Dataset

from hf_ka.data.pairs import sentence_key, sentences_in
from hf_ka.languages import languages_of


@dataclass(frozen=True)
class HeldOut:
    keys: frozenset[str] = frozenset()  # the `sentence_key` of each source and each reference

    @classmethod
    def of(cls, *splits: Mapping[str, Dataset]) -> "HeldOut":
        keys: set[str] = set()
        for sets in splits:
            for name, text in sets.items():
                for language in languages_of(name):
                    keys.update(map(sentence_key, sentences_in(text, language)))
        return cls(frozenset(keys))

    def forbids(self, sides: Iterable[str]) -> bool:
        """Either side of a pair counts, since the source of one direction is the target of its reverse."""
        return any(sentence_key(side) in self.keys for side in sides)

    def without(self, text: Dataset, name: str) -> Dataset:
        """The rows of a set, pairs or single sentences, that hold no such sentence."""
        sides = [sentences_in(text, language) for language in languages_of(name)]
        forbidden = np.fromiter(map(self.forbids, zip(*sides, strict=True)), bool, len(text))
        return text.select(np.flatnonzero(~forbidden), keep_in_memory=True) if forbidden.any() else text
