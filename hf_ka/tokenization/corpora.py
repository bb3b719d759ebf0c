"""The parallel text that a surgery is given, and the part of it that is set aside to measure the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from datasets import Dataset

from hf_ka.data import CorpusSource, load_parallel
from hf_ka.data.pairs import iter_pairs
from hf_ka.languages import split_pair

SET_ASIDE_SHARE = 0.1
MAX_SET_ASIDE = 1_000  # pairs of one corpus
MIN_SET_ASIDE = 30  # fewer would measure nothing, so a short corpus is used whole
# Neighbouring lines share names and topics, so lines that were set aside one by one would not pass for other text.
SET_ASIDE_BLOCKS = 5

Batch = tuple[list[str], list[str]]  # sources and their targets


class Purpose(Enum):
    """The argument of `substitute_vocabulary` that gave a corpus."""

    OLD = auto()
    NEW = auto()
    CHARACTERS = auto()


@dataclass(frozen=True, eq=False)
class Corpus:
    """The text of one pair. Pieces are chosen on its `used` rows, and the report is measured on those `set_aside`."""

    pair: str
    purpose: Purpose
    dataset: Dataset
    used: Sequence[range]
    set_aside: Sequence[range]

    @property
    def languages(self) -> tuple[str, str]:
        return split_pair(self.pair)

    def batches(self, blocks: Sequence[range] | None = None) -> Iterator[Batch]:
        """The pairs in these blocks of rows, or all of them."""
        parts = [self.dataset] if blocks is None else [self.dataset.select(block) for block in blocks]
        for part in parts:
            yield from iter_pairs(part, *self.languages)


def read_corpora(sources: Mapping[Purpose, Mapping[str, CorpusSource]], *, set_aside: bool) -> list[Corpus]:
    """Load each corpus and, with `set_aside`, choose the rows on which no piece is chosen."""
    corpora = []
    for purpose, by_pair in sources.items():
        for pair, source in by_pair.items():
            dataset = load_parallel(source, *split_pair(pair))
            blocks = _split_rows(len(dataset)) if set_aside else ([range(len(dataset))], [])
            corpora.append(Corpus(pair, purpose, dataset, *blocks))
    return corpora


def _split_rows(rows: int) -> tuple[list[range], list[range]]:
    """The blocks to use, and the blocks to set aside, which are spread evenly between them."""
    wanted = min(int(rows * SET_ASIDE_SHARE), MAX_SET_ASIDE)
    if wanted < MIN_SET_ASIDE:
        return [range(rows)], []

    used, set_aside = [], []
    for block in range(SET_ASIDE_BLOCKS):
        start = rows * block // SET_ASIDE_BLOCKS
        stop = rows * (block + 1) // SET_ASIDE_BLOCKS
        cut = stop - wanted // SET_ASIDE_BLOCKS
        used.append(range(start, cut))
        set_aside.append(range(cut, stop))
    return used, set_aside
