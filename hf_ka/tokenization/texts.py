"""The text that a surgery is given, by pair and by language."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from datasets import Dataset

from hf_ka.data import CorpusSource, load_parallel
from hf_ka.data.pairs import iter_pairs
from hf_ka.errors import HfKaError
from hf_ka.languages import split_pair
from hf_ka.models.varieties import same_variety
from hf_ka.progress import progress
from hf_ka.tokenization.segmenters import Segmenter
from hf_ka.tokenization.tables import PairSide

# ----------------------------------------------------------------------------------------------------------------------
# Each pair's text, and the part of it that is set aside to measure the result.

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
class SurgeryCorpus:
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


def read_corpora(sources: Mapping[Purpose, Mapping[str, CorpusSource]], *, set_aside: bool) -> list[SurgeryCorpus]:
    """Load each corpus and, with `set_aside`, choose the rows on which no piece is chosen."""
    corpora = []
    for purpose, by_pair in sources.items():
        for pair, source in by_pair.items():
            dataset = load_parallel(source, *split_pair(pair))
            blocks = _split_rows(len(dataset)) if set_aside else ([range(len(dataset))], [])
            corpora.append(SurgeryCorpus(pair, purpose, dataset, *blocks))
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


# ----------------------------------------------------------------------------------------------------------------------
# Each language's text as one segmenter meets it: a stream, and a sample of bounded size.

SAMPLE_SIZE = 50_000  # distinct sentences of a language, on which pieces are trained and their savings estimated
BATCH = 1_000  # sentences that are segmented at once
MIN_CHARACTER_SHARE = 2e-7  # rarer characters are the noise of a large corpus, and get no row

ROLES = (PairSide.SOURCE, PairSide.TARGET)  # of the two columns of a corpus


class Column(NamedTuple):
    """The sources or the targets of one pair's corpus."""

    corpus: SurgeryCorpus
    position: int  # 0 for the sources, 1 for the targets

    @property
    def language(self) -> str:
        return self.corpus.languages[self.position]

    @property
    def role(self) -> PairSide:
        return ROLES[self.position]

    @property
    def opposite(self) -> "Column":
        return Column(self.corpus, 1 - self.position)


@dataclass(eq=False)
class LanguageText:
    """All the text of one language that one segmenter cuts. A script or a region has a text of its own."""

    language: str
    side: PairSide
    columns: list[Column] = field(default_factory=list)
    is_new: bool = False  # the model lacks this language on this side
    sample: list[str] = field(default_factory=list)  # in random order
    unseen: list[str] = field(default_factory=list)  # the sentences that were set aside, unless the sample has them too
    characters: set[str] = field(default_factory=set)  # that need a row, after normalisation
    unseen_characters: set[str] = field(default_factory=set)  # those of them that only the unseen sentences have

    def is_given_as(self, purpose: Purpose) -> bool:
        return any(column.corpus.purpose == purpose for column in self.columns)

    @property
    def weight(self) -> int:
        """How many old pairs depend on this language: a change to the English of en-de and en-fr harms both."""
        old_pairs = {column.corpus.pair for column in self.columns if column.corpus.purpose != Purpose.NEW}
        return max(len(old_pairs), 1)

    def stream(self) -> Iterator[list[str]]:
        """The text on which pieces are chosen, in batches."""
        for corpus, position in self.columns:
            description = f"Reading {self.language} of {corpus.pair}"
            with progress(desc=description, total=sum(map(len, corpus.used)), unit="pair") as bar:
                for batch in corpus.batches(corpus.used):
                    yield batch[position]
                    bar.update(len(batch[position]))

    def sample_batches(self) -> Iterator[list[str]]:
        for start in range(0, len(self.sample), BATCH):
            yield self.sample[start : start + BATCH]

    def batches_to_count(self) -> Iterator[list[str]]:
        """All of the text. A small one is given without repeats, because multi-way corpora repeat their English."""
        if len(self.sample) < SAMPLE_SIZE:
            return self.sample_batches()
        return self.stream()

    def draw_sample(self, seed: int) -> None:
        """The sample is the sentences with the lowest hashes, so it does not depend on their repeats."""
        self.sample = _lowest_hashes(self.stream(), seed)

        in_sample = set(self.sample)
        set_aside = _lowest_hashes(self._set_aside_batches(), seed)
        self.unseen = [line for line in set_aside if line not in in_sample]

    def find_characters(self, segmenter: Segmenter) -> None:
        """Read all of the text, so that a character of the lines that were set aside gets a row too."""
        in_used = _count_characters(self.stream(), segmenter)
        counts = in_used + _count_characters(self._set_aside_batches(), segmenter)

        min_count = MIN_CHARACTER_SHARE * counts.total()
        self.characters = {character for character, count in counts.items() if count >= min_count}
        self.characters.discard("\0")
        self.unseen_characters = self.characters - in_used.keys()

    def _set_aside_batches(self) -> Iterator[list[str]]:
        for corpus, position in self.columns:
            for batch in corpus.batches(corpus.set_aside):
                yield batch[position]


def _lowest_hashes(batches: Iterable[list[str]], seed: int) -> list[str]:
    salt = str(seed).encode()
    by_hash: dict[bytes, str] = {}
    for batch in batches:
        for line in batch:
            by_hash[hashlib.blake2b(salt + line.encode(), digest_size=8).digest()] = line
        if len(by_hash) > 2 * SAMPLE_SIZE:
            by_hash = dict(sorted(by_hash.items())[:SAMPLE_SIZE])
    return [line for _, line in sorted(by_hash.items())[:SAMPLE_SIZE]]


def _count_characters(batches: Iterable[list[str]], segmenter: Segmenter) -> Counter[str]:
    counts = Counter[str]()
    for batch in batches:
        for line in batch:
            counts.update("".join(segmenter.words(line)))
    return counts


def read_texts(
    corpora: Sequence[SurgeryCorpus], segmenters: Mapping[PairSide, Segmenter], seed: int
) -> list[LanguageText]:
    """Group the corpora's columns by side and language, and draw a sample of each group."""
    texts: list[LanguageText] = []
    for corpus in corpora:
        for column in (Column(corpus, 0), Column(corpus, 1)):
            side = PairSide.BOTH if PairSide.BOTH in segmenters else column.role
            text = _find_text(texts, column.language, side)
            if text is None:
                text = LanguageText(column.language, side)
                texts.append(text)
            text.columns.append(column)

    for text in texts:
        text.draw_sample(seed)
        if not any(segmenters[text.side].words(line) for line in text.sample):
            pair = text.columns[0].corpus.pair
            raise HfKaError(f"The corpus of {pair} is empty in {text.language}. Give one with text.")
    return texts


def _find_text(texts: Sequence[LanguageText], language: str, side: PairSide) -> LanguageText | None:
    for text in texts:
        if text.side == side and same_variety(text.language, language):
            return text
    return None
