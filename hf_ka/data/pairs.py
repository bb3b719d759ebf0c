"""Walk, hash, split and compare corpora that `load_parallel` made."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterator

import numpy as np
from datasets import Dataset

from hf_ka.data.job import logger
from hf_ka.errors import HfKaError


def iter_pairs(
    dataset: Dataset, source_lang: str, target_lang: str, batch_size: int = 1000
) -> Iterator[tuple[list[str], list[str]]]:
    """Batches of sources and their targets, in the dataset's order."""
    for table in dataset.with_format("arrow", columns=["translation"]).iter(batch_size):
        pairs = table["translation"].combine_chunks()
        yield pairs.field(source_lang).to_pylist(), pairs.field(target_lang).to_pylist()


def corpus_digest(dataset: Dataset, source_lang: str, target_lang: str) -> str:
    """A hash of the pairs and their order, whichever format they came from."""
    digest = hashlib.sha256()
    for sources, targets in iter_pairs(dataset, source_lang, target_lang):
        # UTF-8 never holds these two bytes, so no two corpora give the same stream.
        digest.update(
            b"".join(b"%b\xfe%b\xff" % (s.encode(), t.encode()) for s, t in zip(sources, targets, strict=True))
        )
    return digest.hexdigest()[:32]


def sentence_key(text: str) -> str:
    """Two sentences count as the same if their keys are equal: case and spacing do not make one new to a model."""
    return " ".join(text.casefold().split())


def count_overlap(train: Dataset, other: Dataset, source_lang: str, target_lang: str, name: str) -> int:
    """How many rows of `other` have a source that is also a source in `train`. Warns if any do."""
    unseen = Counter(
        sentence_key(text) for sources, _ in iter_pairs(other, source_lang, target_lang) for text in sources
    )
    count, example = 0, ""
    for sources, _ in iter_pairs(train, source_lang, target_lang):
        for text in sources:
            if found := unseen.pop(sentence_key(text), 0):
                count, example = count + found, example or text
    if count:
        logger.warning(
            f"{count:,} of {len(other):,} {name} sentences are also in train, such as {example[:80]!r}. "
            f"Scores on {name} will be too high: remove them from train."
        )
    return count


def _dev_size(rows: int) -> int:
    """A fifth of a tiny corpus, 100 pairs or a tenth of a small one, and never over 1,000."""
    return max(1, min(rows // 5, max(100, rows // 10), 1000))


def hold_out(dataset: Dataset, seed: int, source_lang: str | None = None) -> tuple[Dataset, Dataset]:
    """Split off a seeded dev set. Every other row with a dev source leaves train, so that none leaks.

    The source is the dataset's first language, as `load_parallel` orders them, unless `source_lang` names it.
    """
    feature = dataset.features["translation"]
    source = source_lang or next(iter(getattr(feature, "languages", feature)))
    size = _dev_size(len(dataset))
    drawn = random.Random(seed).sample(range(len(dataset)), min(len(dataset), 4 * size))
    texts = (
        text
        for sources, _ in iter_pairs(dataset.select(drawn, keep_in_memory=True), source, source)
        for text in sources
    )
    candidates: dict[str, int] = {}
    for row, text in zip(drawn, texts, strict=True):
        candidates.setdefault(sentence_key(text), row)
    ranks = {key: rank for rank, key in enumerate(candidates)}
    keys = (sentence_key(text) for sources, _ in iter_pairs(dataset, source, source) for text in sources)
    rank_of_row = np.fromiter((ranks.get(key, len(ranks)) for key in keys), np.int32, len(dataset))
    # In a repetitive corpus a dev source takes its copies along; train keeps at least half of the rows.
    chosen: list[int] = []
    room = len(dataset) // 2
    for rank, copies in enumerate(np.bincount(rank_of_row)[: len(ranks)]):
        if copies <= room and len(chosen) < size:
            chosen.append(rank)
            room -= copies
    if not chosen:
        raise HfKaError("The corpus has too few distinct sentences to hold out a dev set. Give one with --dev.")
    rows = list(candidates.values())
    dev = dataset.select(sorted(rows[rank] for rank in chosen), keep_in_memory=True)
    train = dataset.select(np.flatnonzero(~np.isin(rank_of_row, chosen)), keep_in_memory=True)
    copies = len(dataset) - len(train) - len(dev)
    also = f" {copies:,} more with the same sources were left out." if copies else ""
    logger.warning(
        f"No dev set was given, so {len(dev):,} pairs are held out (seed {seed}) and {len(train):,} remain.{also}"
    )
    return train, dev
