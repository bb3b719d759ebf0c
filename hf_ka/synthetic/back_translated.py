"""Pairs made from target-language text: a reverse model writes their sources (Sennrich et al. 2016)."""

from collections import Counter
from collections.abc import Callable, Iterator

from datasets import Dataset

from hf_ka.corpus.building import as_dataset
from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.held_out import HeldOut
from hf_ka.progress import progress
from hf_ka.synthetic.filters import flaw, usual_length_ratio

_BLOCK_ROWS = 2000


def back_translated(
    targets: Dataset, translate_back: Callable[[list[str]], list[str]], corpus: Corpus, held_out: HeldOut
) -> tuple[Dataset, dict[str, int]]:
    """The pairs, in the direction of the user's `corpus`, and what became of the translations."""
    part = corpus.parts[0]
    usual_ratio = 1 / usual_length_ratio(corpus, part)
    counts: Counter[str] = Counter()

    def pairs() -> Iterator[tuple[str, str]]:
        with progress(desc="Back-translating", total=len(targets), unit="sentence") as bar:
            for block in targets.iter(_BLOCK_ROWS):
                for target, source in zip(block["text"], translate_back(block["text"]), strict=True):
                    reason = "scored text" if held_out.forbids([source]) else flaw(target, source, usual_ratio)
                    counts[reason or "back-translated"] += 1
                    if reason is None:
                        yield source, target
                bar.update(len(block["text"]))

    return as_dataset(pairs(), part.direction), dict(counts)
