"""Pairs made from target-language text: a reverse model writes their sources (Sennrich et al. 2016)."""

from collections.abc import Callable, Iterator

from datasets import Dataset

from hf_ka.corpus.building import as_dataset
from hf_ka.corpus.corpus import Corpus, PairOrigin
from hf_ka.pairs.filters import FilterChain
from hf_ka.progress import progress

_BLOCK_ROWS = 2000


def back_translated(
    targets: Dataset, translate_back: Callable[[list[str]], list[str]], corpus: Corpus, chain: FilterChain
) -> Dataset:
    """In the direction of the user's `corpus`."""

    def pairs() -> Iterator[tuple[str, str]]:
        with progress(desc="Back-translating", total=len(targets), unit="sentence") as bar:
            for block in targets.iter(_BLOCK_ROWS):
                yield from zip(translate_back(block["text"]), block["text"], strict=True)
                bar.update(len(block["text"]))

    part = corpus.parts[0]
    return as_dataset(chain.passing(pairs(), PairOrigin.BACK_TRANSLATED, corpus.length_ratio(part)), part.direction)
