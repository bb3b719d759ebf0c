"""What each piece on one side of a corpus translates on the other."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hf_ka.tokenization.aligning.model_one import IdPair, count_links
from hf_ka.tokenization.corpora import Corpus
from hf_ka.tokenization.texts import BATCH
from hf_ka.tokenization.vocabulary.segmenters import Segmenter

# These bound the time and the memory, whatever the size of the corpus.
MAX_PAIRS = 50_000
MAX_CELLS = 15_000_000  # source tokens times target tokens, added up over the pairs
MAX_TOKENS = 200  # a side; longer pairs cost much and say little
TRANSLATIONS_KEPT = 8  # for each piece


@dataclass(frozen=True)
class Lexicon:
    """For each piece that occurs, the probabilities of its likeliest translations, and how often it occurs."""

    translations: dict[str, dict[str, float]] = field(default_factory=dict)
    occurrences: Counter[str] = field(default_factory=Counter)

    def through(self, onward: "Lexicon") -> "Lexicon":
        """The lexicon that goes on from this one's translations to theirs in `onward`."""
        translations = {}
        for piece, pivots in self.translations.items():
            probabilities: dict[str, float] = {}
            for pivot, first in pivots.items():
                for translation, second in onward.translations.get(pivot, {}).items():
                    probabilities[translation] = probabilities.get(translation, 0.0) + first * second
            translations[piece] = probabilities
        return Lexicon(translations, self.occurrences)


def learn_lexicons(corpus: Corpus, segmenters: Sequence[Segmenter], seed: int) -> tuple[Lexicon, Lexicon]:
    """The lexicon of the corpus's sources and that of its targets. `segmenters` cut the one and the other."""
    pairs = _sample_as_ids(corpus, segmenters, seed)
    if not pairs:
        return Lexicon(), Lexicon()

    sources, targets, counts = count_links(pairs)
    source_names, target_names = (segmenter.names for segmenter in segmenters)
    in_sources = Counter(source_names[index] for source, _ in pairs for index in source)
    in_targets = Counter(target_names[index] for _, target in pairs for index in target)
    return (
        Lexicon(_likeliest(sources, targets, counts, source_names, target_names), in_sources),
        Lexicon(_likeliest(targets, sources, counts, target_names, source_names), in_targets),
    )


def _sample_as_ids(corpus: Corpus, segmenters: Sequence[Segmenter], seed: int) -> list[IdPair]:
    """Pairs from all over the corpus, as many as the bounds allow."""
    step = math.ceil(len(corpus.dataset) / MAX_PAIRS)
    all_pairs = (pair for batch in corpus.batches() for pair in zip(*batch, strict=True))
    sample = [pair for row, pair in enumerate(all_pairs) if row % step == 0]
    random.Random(seed).shuffle(sample)

    pairs = []
    cells = 0
    for start in range(0, len(sample), BATCH):
        sources, targets = zip(*sample[start : start + BATCH], strict=True)
        for source, target in zip(segmenters[0].encode(sources), segmenters[1].encode(targets), strict=True):
            if 0 < len(source) <= MAX_TOKENS and 0 < len(target) <= MAX_TOKENS:
                pairs.append((source, target))
                cells += len(source) * len(target)
            if cells >= MAX_CELLS:
                return pairs
    return pairs


def _likeliest(
    given: np.ndarray, other: np.ndarray, counts: np.ndarray, given_names: Sequence[str], other_names: Sequence[str]
) -> dict[str, dict[str, float]]:
    """For each piece in `given`, the shares that its strongest links have of all its links."""
    shares = counts / np.maximum(np.bincount(given, counts)[given], 1e-12)
    strong = np.flatnonzero(shares > 0.01)

    translations: dict[str, dict[str, float]] = {}
    for link in strong[np.argsort(-shares[strong], kind="stable")].tolist():
        found = translations.setdefault(given_names[given[link]], {})
        if len(found) < TRANSLATIONS_KEPT:
            found[other_names[other[link]]] = float(shares[link])
    return translations
