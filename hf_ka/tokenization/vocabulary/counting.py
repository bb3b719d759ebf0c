"""Count pieces over a stream, in memory that depends on the vocabulary alone."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from hf_ka.tokenization.vocabulary.segmenters import Segmenter


class Counts(NamedTuple):
    """How often each piece occurs in a text, and how many sentences the text has."""

    pieces: dict[str, int]  # only those that occur
    sentences: int


def count_pieces(segmenter: Segmenter, batches: Iterable[Sequence[str]]) -> Counts:
    """Cut batches of sentences with `segmenter`, and count the pieces."""
    totals = np.zeros(len(segmenter.names), dtype=np.int64)
    sentences = 0
    for batch in batches:
        ids = np.fromiter(chain.from_iterable(segmenter.encode(batch)), dtype=np.int64)
        np.add.at(totals, ids, 1)
        sentences += len(batch)

    pieces = {segmenter.names[index]: int(totals[index]) for index in np.flatnonzero(totals)}
    return Counts(pieces, sentences)
