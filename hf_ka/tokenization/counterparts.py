"""`init="aligned"`: find the old pieces that each new piece translates, so that its row can start from theirs.

`align_new_pieces` is the way in. It follows lexicons, which are learned from the links between tokens.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from hf_ka.models.varieties import same_writing
from hf_ka.progress import progress
from hf_ka.tokenization.segmenters import Segmenter
from hf_ka.tokenization.survey import KnownLanguages
from hf_ka.tokenization.tables import SOURCE_TABLE, TARGET_TABLE, PairSide, TableEdit
from hf_ka.tokenization.texts import BATCH, ROLES, Column, LanguageText, SurgeryCorpus

# ----------------------------------------------------------------------------------------------------------------------
# IBM model 1 (Brown et al. 1993) in both directions, with a prior for the diagonal (Dyer et al. 2013).

ITERATIONS = 5
TENSION = 4.0  # how strongly the prior prefers a token at the same relative place in the other sentence
PAIRS_AT_ONCE = 256  # sentence pairs
_TINY = 1e-12

IdPair = tuple[list[int], list[int]]  # a sentence and its translation, as ids


class Links(NamedTuple):
    """Each two ids that occur in one sentence pair, and how often they are expected to translate each other."""

    left: np.ndarray
    right: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class _Batch:
    """Sentence pairs of similar lengths, as arrays of the shape (pairs, left tokens, right tokens)."""

    links: np.ndarray  # the batch's links, by their number among all links
    cells: np.ndarray  # for each two tokens, their link's place in `links`
    prior: np.ndarray  # 0 for padding


def count_links(pairs: Sequence[IdPair]) -> Links:
    """Train both directions together, so that a link counts as far as both believe in it (Liang et al. 2006).

    Alone, either direction lets a rare token explain whatever else in its sentences is unexplained.
    """
    width = 1 + max(max(right) for _, right in pairs)
    keys, batches = _index_links(pairs, width)
    left, right = np.divmod(keys, width)

    # The probability of the right token given the left one, and the reverse.
    forward = backward = np.ones(len(keys), dtype=np.float32)
    for _ in range(ITERATIONS):
        counts = np.zeros(len(keys))
        for batch in batches:
            agreed = _posterior(forward, batch, axis=1) * _posterior(backward, batch, axis=2)
            counts[batch.links] += np.bincount(batch.cells.ravel(), agreed.ravel(), len(batch.links))
        forward = _normalised(counts, left)
        backward = _normalised(counts, right)
    return Links(left, right, counts)


def _index_links(pairs: Sequence[IdPair], width: int) -> tuple[np.ndarray, list[_Batch]]:
    """The sorted key of every link, which is `left id * width + right id`, and the batches."""
    by_length = sorted(pairs, key=lambda pair: (len(pair[0]), len(pair[1])))

    parts = []
    for start in range(0, len(by_length), PAIRS_AT_ONCE):
        lefts, rights = zip(*by_length[start : start + PAIRS_AT_ONCE], strict=True)
        left_ids, left_places = _padded(lefts)
        right_ids, right_places = _padded(rights)

        cell_keys = left_ids[:, :, None] * width + right_ids[:, None, :]
        own_keys, cells = np.unique(cell_keys, return_inverse=True)
        prior = np.nan_to_num(np.exp(-TENSION * np.abs(left_places[:, :, None] - right_places[:, None, :])))
        parts.append((own_keys, cells.reshape(cell_keys.shape).astype(np.int32), prior))

    keys = np.sort(np.concatenate([own_keys for own_keys, _, _ in parts]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys, [_Batch(np.searchsorted(keys, own_keys), cells, prior) for own_keys, cells, prior in parts]


def _padded(sentences: Sequence[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The ids, and each token's place in its sentence from 0 to 1. Padding has no place."""
    shape = (len(sentences), max(map(len, sentences)))
    ids = np.zeros(shape, dtype=np.int64)
    places = np.full(shape, np.nan, dtype=np.float32)
    for row, sentence in enumerate(sentences):
        ids[row, : len(sentence)] = sentence
        places[row, : len(sentence)] = (np.arange(len(sentence)) + 0.5) / len(sentence)
    return ids, places


def _posterior(probabilities: np.ndarray, batch: _Batch, axis: int) -> np.ndarray:
    """For each token of one side, the probability that it translates each token along `axis`."""
    weights = probabilities[batch.links][batch.cells] * batch.prior
    return weights / (weights.sum(axis, keepdims=True) + _TINY)


def _normalised(counts: np.ndarray, given: np.ndarray) -> np.ndarray:
    totals = np.bincount(given, counts)
    return (counts / (totals[given] + _TINY)).astype(np.float32)


# ----------------------------------------------------------------------------------------------------------------------
# Lexicons: what each piece on one side of a corpus translates on the other.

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


def learn_lexicons(corpus: SurgeryCorpus, segmenters: Sequence[Segmenter], seed: int) -> tuple[Lexicon, Lexicon]:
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


def _sample_as_ids(corpus: SurgeryCorpus, segmenters: Sequence[Segmenter], seed: int) -> list[IdPair]:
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


# ----------------------------------------------------------------------------------------------------------------------
# Lead from each new language to the old ones that it should resemble, directly or through a language they share.
# A new source language should look to the encoder like an old source language, and likewise for targets. With new text
# in cs-de and old text in en-de, Czech pieces are led through German to English ones.

SAMPLE_PIECES = 8  # of each new language, for the report
SAMPLE_ORIGINS = 3
SAMPLE_MIN_WEIGHT = 0.05
SAMPLE_MIN_LENGTH = 4  # where there are such pieces, since a reader cannot judge the short ones


class Counterpart(NamedTuple):
    """The old pieces that one new piece translates."""

    weights: dict[str, float]  # they add up to 1
    occurrences: int  # of the new piece, in the text that was aligned


Counterparts = dict[str, Counterpart]  # by new piece


@dataclass(frozen=True)
class PieceAlignment:
    """The counterparts of the new pieces as parts of sources and of targets, and what the report says of them."""

    by_role: dict[PairSide, Counterparts] = field(default_factory=dict)
    sample: dict[str, list[str]] = field(default_factory=dict)
    unaligned: list[tuple[Column, list[str]]] = field(default_factory=list)  # with the old languages out of its reach


class _Lexicons:
    """Learns each corpus's lexicons when they are first needed, with the pieces of the new tokenizer."""

    def __init__(self, edits: Sequence[TableEdit], seed: int) -> None:
        segmenters = {side: segmenter for edit in edits for side, segmenter in edit.new_segmenters.items()}
        self._segmenters = {role: segmenters.get(role) or segmenters[PairSide.BOTH] for role in ROLES}
        self._learn = cache(lambda corpus, *cutters: learn_lexicons(corpus, cutters, seed))

    def of(self, column: Column, cut_as: PairSide, opposite_cut_as: PairSide) -> Lexicon:
        """From one column to the opposite one. Each is cut in the given role, whichever it has in its corpus."""
        cutters = [self._segmenters[cut_as], self._segmenters[opposite_cut_as]]
        if column.position == 1:
            cutters.reverse()
        return self._learn(column.corpus, *cutters)[column.position]


def align_new_pieces(
    texts: Sequence[LanguageText], known: KnownLanguages, edits: Sequence[TableEdit], seed: int
) -> PieceAlignment:
    """Find the old pieces that each added piece translates, for every role in which a new language is given."""
    columns = [column for text in texts for column in text.columns]
    lexicons = _Lexicons(edits, seed)
    alignment = PieceAlignment()

    for role, edit in zip(ROLES, (edits[SOURCE_TABLE], edits[TARGET_TABLE]), strict=True):
        new_texts = [text for text in texts if text.is_new and any(column.role == role for column in text.columns)]
        if not edit.plan.added:
            continue

        all_routes = []
        with progress(desc=f"Aligning the new {role} languages", total=len(new_texts), unit="language") as bar:
            for text in new_texts:
                routes = _routes(text.language, role, columns, known, lexicons)
                if not routes:
                    own_column = next(column for column in text.columns if column.role == role)
                    alignment.unaligned.append((own_column, known.on(role)))
                alignment.sample.update(_sample(_counterparts(routes, edit)))
                all_routes += routes
                bar.update()
        alignment.by_role[role] = _counterparts(all_routes, edit)
    return alignment


def _routes(
    language: str, role: PairSide, columns: Sequence[Column], known: KnownLanguages, lexicons: _Lexicons
) -> list[Lexicon]:
    """Lexicons from a new language to those that the model has in this role: direct ones, or else through a pivot."""
    own_columns = [column for column in columns if same_writing(column.language, language)]
    direct = [column for column in own_columns if known.has(column.opposite.language, role)]
    if direct:
        return [lexicons.of(column, role, role) for column in direct]

    routes = []
    for column in own_columns:
        pivot = column.opposite
        for onward in columns:
            if same_writing(onward.language, pivot.language) and known.has(onward.opposite.language, role):
                first_step = lexicons.of(column, role, pivot.role)
                routes.append(first_step.through(lexicons.of(onward, pivot.role, role)))
    return routes


def _counterparts(routes: Sequence[Lexicon], edit: TableEdit) -> Counterparts:
    """Weigh the kept pieces by their squared probabilities, which favours the likeliest over the many unlikely ones."""
    table = edit.table
    kept = (table.ids.keys() & edit.new_ids.keys()).difference(*(one.reserved for one in table.segmenters.values()))

    counterparts = {}
    for piece in edit.plan.added:
        weights: dict[str, float] = {}
        for route in routes:
            for old_piece, probability in route.translations.get(piece, {}).items():
                if old_piece in kept:
                    weights[old_piece] = weights.get(old_piece, 0.0) + route.occurrences[piece] * probability**2

        if weights:
            total = sum(weights.values())
            occurrences = max(route.occurrences[piece] for route in routes)
            counterparts[piece] = Counterpart({old: weight / total for old, weight in weights.items()}, occurrences)
    return counterparts


def _sample(counterparts: Counterparts) -> dict[str, list[str]]:
    """Pieces at even steps from the commonest to the rarest, so that none is picked for looking good."""
    readable = [piece for piece in counterparts if len(piece) >= SAMPLE_MIN_LENGTH] or list(counterparts)
    commonest_first = sorted(readable, key=lambda piece: (-counterparts[piece].occurrences, piece))
    step = max(len(commonest_first) // SAMPLE_PIECES, 1)

    sample = {}
    for piece in commonest_first[::step][:SAMPLE_PIECES]:
        weights = counterparts[piece].weights
        main, *others = sorted(weights, key=lambda old_piece: -weights[old_piece])[:SAMPLE_ORIGINS]
        sample[piece] = [main, *(other for other in others if weights[other] >= SAMPLE_MIN_WEIGHT)]
    return sample
