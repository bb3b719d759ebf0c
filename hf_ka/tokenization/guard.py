"""Find the new pieces that would change how old-language text is cut."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from hf_ka.tokenization.rates import TYPICAL_LENGTH, probabilities
from hf_ka.tokenization.respelling import min_cost
from hf_ka.tokenization.segmenters import Segmenter

TOLERATED = 1 / 5_000  # uses a sentence. A large corpus holds nearly every short string once, in some foreign name
NEAR_MISS = 0.02  # a piece inside an old word, though not chosen there, counts as this much of a use


def _inside(word: str, beginnings: Collection[str]) -> Iterator[str]:
    for start in range(len(word)):
        end = start + 1
        while end <= len(word) and word[start:end] in beginnings:
            yield word[start:end]
            end += 1


class Guard:
    def __init__(
        self,
        segmenter: Segmenter,
        fresh: Collection[str],
        languages: Sequence[Mapping[str, float]],
        fixed: Sequence[str],
    ) -> None:
        """`languages` gives each old language's words, with their occurrences a sentence. `fixed` words are in all."""
        self._fresh = set(fresh)
        beginnings = {piece[:end] for piece in fresh for end in range(1, len(piece) + 1)}
        known = probabilities(segmenter)
        # For text that no sample shows: the probability of the piece's old spelling, 0 if it has a new character.
        self._prior = {
            p: TYPICAL_LENGTH * math.prod(known.get(part, 0.0) for part in min_cost(p, known)) for p in fresh
        }
        self._words = defaultdict[str, float](float, dict.fromkeys(fixed, 1.0))
        self._languages = max(len(languages), 1)
        for words in languages:
            for word, rate in words.items():
                if found := self._fresh.intersection(_inside(word, beginnings)):
                    self._words[word] += rate
                    for piece in found:
                        self._prior[piece] += NEAR_MISS * min(rate, 1e-3) / self._languages

    def inspect(self, trial: Segmenter) -> tuple[set[str], dict[str, float]]:
        """The pieces to refuse, and how often an old sentence would use each new piece."""
        used = defaultdict[str, float](float)
        for word, rate in self._words.items():
            for piece in self._fresh.intersection(trial.split(word)):
                used[piece] += rate
        risks = {piece: prior + used.get(piece, 0.0) / self._languages for piece, prior in self._prior.items()}
        return {piece for piece, rate in used.items() if rate > TOLERATED}, risks
