"""Count pieces over a stream, in memory that depends on the vocabulary alone."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from hf_ka.tokenization.segmenters import Segmenter


class Counts(NamedTuple):
    pieces: dict[str, int]  # only those that occur
    sentences: int


def count_pieces(segmenter: Segmenter, batches: Iterable[Sequence[str]]) -> Counts:
    totals, sentences = np.zeros(len(segmenter.names), dtype=np.int64), 0
    for batch in batches:
        np.add.at(totals, np.fromiter(chain.from_iterable(segmenter.encode(batch)), dtype=np.int64), 1)
        sentences += len(batch)
    return Counts({segmenter.names[index]: int(totals[index]) for index in np.flatnonzero(totals)}, sentences)
