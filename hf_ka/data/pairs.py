"""Walk, hash, split and compare corpora that `load_parallel` made."""

import copy
import hashlib
import random
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
import regex
from datasets import Dataset

from hf_ka.data.report import logger
from hf_ka.errors import HfKaError
from hf_ka.languages import languages_of

_SPACING_AND_PUNCTUATION = regex.compile(r"[\s\p{Z}\p{P}\p{Cf}`]+")


def iter_pairs(
    dataset: Dataset, source_lang: str, target_lang: str, batch_size: int = 1000
) -> Iterator[tuple[list[str], list[str]]]:
    """Batches of sources and their targets, in the dataset's order."""
    for table in dataset.with_format("arrow", columns=["translation"]).iter(batch_size):
        pairs = table["translation"].combine_chunks()
        yield pairs.field(source_lang).to_pylist(), pairs.field(target_lang).to_pylist()


def sentences_in(dataset: Dataset, lang: str) -> Iterator[str]:
    """One side of a parallel corpus, or all of a monolingual one."""
    if "translation" not in dataset.column_names:
        for block in dataset.iter(1000):
            yield from block["text"]
        return

    for sentences, _ in iter_pairs(dataset, lang, lang):
        yield from sentences


class PairList:
    """Any pair of a corpus by its row, without a copy of the text in Python's memory."""

    def __init__(self, dataset: Dataset, source_lang: str, target_lang: str) -> None:
        column = dataset.with_format("arrow", columns=["translation"])[:]["translation"]
        self._sides = [pc.struct_field(column, [lang]) for lang in (source_lang, target_lang)]
        self._rows = np.arange(len(dataset))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> tuple[str, str]:
        source, target = (side[int(self._rows[row])].as_py() for side in self._sides)
        return source, target

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return map(self.__getitem__, range(len(self)))

    def select(self, rows: np.ndarray | slice) -> "PairList":
        some = copy.copy(self)
        some._rows = self._rows[rows]
        return some


def corpus_digest(dataset: Dataset, source_lang: str, target_lang: str) -> str:
    """A hash of the pairs and their order, whichever format they came from."""
    digest = hashlib.sha256()
    for sources, targets in iter_pairs(dataset, source_lang, target_lang):
        for source, target in zip(sources, targets, strict=True):
            # UTF-8 never holds these two bytes, so no two corpora give the same stream.
            digest.update(b"%b\xfe%b\xff" % (source.encode(), target.encode()))
    return digest.hexdigest()[:32]


def sentence_key(text: str) -> str:
    """Two sentences are the same if their keys are: case, spacing and punctuation do not make one new to a model."""
    return _SPACING_AND_PUNCTUATION.sub("", unicodedata.normalize("NFKC", text.replace("´", "")).casefold()) or text


def _words(text: str) -> str:
    return " ".join(text.casefold().split())


def count_overlap(train: Dataset, other: Dataset, source_lang: str, target_lang: str, name: str) -> int:
    """How many rows of `other` have a source that is also a source in `train`. Warns if any do."""
    not_yet_found = Counter(map(sentence_key, sentences_in(other, source_lang)))

    count = 0
    example = ""
    for text in sentences_in(train, source_lang):
        copies = not_yet_found.pop(sentence_key(text), 0)
        if copies:
            count += copies
            example = example or text

    if count:
        logger.warning(
            f"{count:,} of {len(other):,} {name} sentences are also in train, such as {example[:80]!r}. "
            "A run leaves them out of its training."
        )
    return count


def hold_out(dataset: Dataset, seed: int, source_lang: str | None = None) -> tuple[Dataset, Dataset]:
    """Split a corpus into train and a seeded set to score on. Every other row with one of its sources leaves train.

    The source is the dataset's first language, as `load_parallel` orders them, unless `source_lang` names it.
    """
    source_lang = source_lang or _first_language(dataset)
    size = _dev_size(len(dataset))

    # Number the candidates, and find for each row of the corpus the candidate whose source it shares, if any.
    candidates = _draw_candidates(dataset, source_lang, 4 * size, seed)
    numbers = {key: number for number, key in enumerate(candidates)}
    no_candidate = len(candidates)
    keys = map(_words, sentences_in(dataset, source_lang))
    candidate_of_row = np.fromiter((numbers.get(key, no_candidate) for key in keys), np.int32, len(dataset))

    # In a repetitive corpus a dev source takes its copies along; train keeps at least half of the rows.
    copies = np.bincount(candidate_of_row)[:no_candidate].tolist()
    chosen = _choose_candidates(copies, size, room=len(dataset) // 2)
    if not chosen:
        raise HfKaError("The corpus has too few distinct sentences to hold out a dev set. Give one with --dev.")

    candidate_rows = list(candidates.values())
    dev_rows = sorted(candidate_rows[number] for number in chosen)
    train_rows = np.flatnonzero(~np.isin(candidate_of_row, chosen))
    return dataset.select(train_rows, keep_in_memory=True), dataset.select(dev_rows, keep_in_memory=True)


def _first_language(dataset: Dataset) -> str:
    feature = dataset.features["translation"]
    languages = getattr(feature, "languages", feature)  # a Translation, or a plain dict of features
    return next(iter(languages))


def _dev_size(rows: int) -> int:
    """A fifth of a tiny corpus, 100 pairs or a tenth of a small one, and never over 1,000."""
    return max(1, min(rows // 5, max(100, rows // 10), 1000))


def _draw_candidates(dataset: Dataset, source_lang: str, count: int, seed: int) -> dict[str, int]:
    """Random rows with distinct sources, by the source's words and in the order in which they were drawn."""
    rows = random.Random(seed).sample(range(len(dataset)), min(len(dataset), count))
    sources = sentences_in(dataset.select(rows, keep_in_memory=True), source_lang)

    candidates: dict[str, int] = {}
    for row, source in zip(rows, sources, strict=True):
        candidates.setdefault(_words(source), row)
    return candidates


def _choose_candidates(copies: list[int], size: int, room: int) -> list[int]:
    """The first `size` candidates whose copies together take no more than `room` rows."""
    chosen: list[int] = []
    for number, count in enumerate(copies):
        if count <= room and len(chosen) < size:
            chosen.append(number)
            room -= count
    return chosen


@dataclass(frozen=True)
class HeldOut:
    """The sentences on which a run is scored, and which it therefore must not learn."""

    keys: frozenset[str] = frozenset()  # the `sentence_key` of each source and each reference

    @classmethod
    def of(cls, *splits: Mapping[str, Dataset]) -> "HeldOut":
        sides = ((text, language) for sets in splits for name, text in sets.items() for language in languages_of(name))
        return cls.of_sentences(sentence for side in sides for sentence in sentences_in(*side))

    @classmethod
    def of_sentences(cls, sentences: Iterable[str]) -> "HeldOut":
        return cls(frozenset(map(sentence_key, sentences)))

    def forbids(self, sides: Iterable[str]) -> bool:
        """Either side of a pair counts, since the source of one direction is the target of its reverse."""
        return any(sentence_key(side) in self.keys for side in sides)
