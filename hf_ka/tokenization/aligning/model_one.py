"""IBM model 1 (Brown et al. 1993) in both directions, with a prior for the diagonal (Dyer et al. 2013)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

ITERATIONS = 5
TENSION = 4.0  # how strongly the prior prefers a token at the same relative place in the other sentence
BATCH = 256  # sentence pairs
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
    for start in range(0, len(by_length), BATCH):
        lefts, rights = zip(*by_length[start : start + BATCH], strict=True)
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
