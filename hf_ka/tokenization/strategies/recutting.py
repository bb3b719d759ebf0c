"""Find the candidates that would change how old-language text is cut."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from hf_ka.tokenization.respelling import min_cost
from hf_ka.tokenization.strategies.rates import TYPICAL_LENGTH, probabilities
from hf_ka.tokenization.vocabulary.segmenters import Segmenter

# In uses a sentence. It is above 0 because a large corpus holds nearly every short string once, in some foreign name.
TOLERATED_RATE = 1 / 5_000
NEAR_MISS = 0.02  # a candidate inside an old word, though not chosen there, counts as this much of a use
NEAR_MISS_MAX_RATE = 1e-3  # a more frequent word counts for no more than this in a near miss


class Recuts(NamedTuple):
    """What the candidates would do to old-language text."""

    refused: set[str]  # the candidates that the old samples would use too often
    risks: dict[str, float]  # how often an old sentence is expected to use each candidate


class RecutDetector:
    """Tries candidates on the words of the old languages.

    Args:
        segmenter: The old segmenter.
        candidates: The new pieces that are longer than one character.
        old_languages: Each old language's words, with their occurrences a sentence.
        prefix_words: The words of the model's prefixes, which are in every sentence.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        candidates: Collection[str],
        old_languages: Sequence[Mapping[str, float]],
        prefix_words: Sequence[str],
    ) -> None:
        self._candidates = set(candidates)
        self._language_count = max(len(old_languages), 1)

        # The risk in text that no sample shows.
        old_probabilities = probabilities(segmenter)
        self._unseen_risks = {piece: _rate_of_old_spelling(piece, old_probabilities) for piece in candidates}

        # Only a word that has a candidate inside it can be cut anew, so the others need not be tried.
        self._word_rates = defaultdict[str, float](float, dict.fromkeys(prefix_words, 1.0))
        beginnings = {piece[:end] for piece in candidates for end in range(1, len(piece) + 1)}
        for word_rates in old_languages:
            for word, rate in word_rates.items():
                inside = self._candidates.intersection(_substrings_among(word, beginnings))
                if inside:
                    self._word_rates[word] += rate
                for piece in inside:
                    self._unseen_risks[piece] += NEAR_MISS * min(rate, NEAR_MISS_MAX_RATE) / self._language_count

    def inspect(self, trial: Segmenter) -> Recuts:
        """Cut the old words with a segmenter that has candidates, and see which of them it uses."""
        use_rates = defaultdict[str, float](float)
        for word, rate in self._word_rates.items():
            for piece in self._candidates.intersection(trial.split(word)):
                use_rates[piece] += rate

        refused = {piece for piece, rate in use_rates.items() if rate > TOLERATED_RATE}
        risks = {
            piece: unseen_risk + use_rates.get(piece, 0.0) / self._language_count
            for piece, unseen_risk in self._unseen_risks.items()
        }
        return Recuts(refused, risks)


def _rate_of_old_spelling(piece: str, old_probabilities: Mapping[str, float]) -> float:
    """How often a sentence has the old pieces that spell `piece` in a row. It is 0 if a character is new."""
    parts = min_cost(piece, old_probabilities)
    return TYPICAL_LENGTH * math.prod(old_probabilities.get(part, 0.0) for part in parts)


def _substrings_among(word: str, beginnings: Collection[str]) -> Iterator[str]:
    """The substrings of `word` that are in `beginnings`, a set that has every beginning of each of its members."""
    for start in range(len(word)):
        end = start + 1
        while end <= len(word) and word[start:end] in beginnings:
            yield word[start:end]
            end += 1
