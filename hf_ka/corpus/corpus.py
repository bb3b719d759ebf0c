"""Training pairs as the student reads them: ids for every row, with the text at hand for teachers."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from datasets import Dataset

from hf_ka.corpus.ragged import Ragged
from hf_ka.data.pairs import iter_pairs
from hf_ka.models.codec import Codec
from hf_ka.models.directions import Direction

BLOCK_ROWS = 1000


class PairOrigin(StrEnum):
    """Where a training pair comes from."""

    GIVEN = "given"  # the user's training text
    REMEMBERED = "remembered"  # that of an earlier round
    REPLAYED = "replayed"  # the user's old pairs
    SELF_TRANSLATED = "self-translated"  # old sources, translated by the model as it came
    MADE_UP = "made up"  # sources drawn from the tokenizer, translated likewise
    BETTER = "better"  # a teacher's translation of a training source, which beats the student's
    UNLABELLED = "unlabelled"  # a teacher's translation of the user's unlabelled text
    SPLICED = "spliced"  # and of a source that was made of two training sources
    BACK_TRANSLATED = "back-translated"
    GLOSSARY = "glossary"  # a term, alone or put into a training pair


@dataclass(frozen=True)
class Part:
    """Consecutive rows of a corpus, all in one direction."""

    codec: Codec
    rows: range
    text: Dataset | None  # None where the user tokenised the rows
    name: str = ""  # of the user's set
    origin: PairOrigin = PairOrigin.GIVEN
    replay_share: float = 0.0  # of the training, if it is replayed text
    as_given: Dataset | None = None  # the user's set, before any pair was held out or dropped
    stands_in: bool = False  # dev pairs that show a run without training pairs what its text is like. Never trained on

    @property
    def direction(self) -> Direction:
        return self.codec.direction

    @property
    def pair(self) -> str:
        return self.codec.direction.pair


class TextBlock(NamedTuple):
    """Some rows of a corpus, as text."""

    rows: range
    sources: list[str]
    targets: list[str]


@dataclass(frozen=True)
class Corpus:
    """Tokenised pairs, addressed by row."""

    parts: list[Part]
    sources: Ragged
    labels: Ragged
    too_long: int = 0  # pairs that were dropped for their length
    misspelled: int = 0  # and for a character that the model lacks

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> int:
        """A DataLoader passes row numbers to the collator, which pads them in one go."""
        return row

    @property
    def pairs(self) -> list[str]:
        """The language pairs, each once, in their order."""
        return list(dict.fromkeys(part.pair for part in self.parts))

    @property
    def stands_in(self) -> bool:
        """Whether the run has no training pairs of its own."""
        return any(part.stands_in for part in self.parts)

    def share_of(self, pairs: Collection[str]) -> float:
        """The share of the rows that are in these language pairs."""
        return sum(len(part.rows) for part in self.parts if part.pair in pairs) / len(self)

    def as_stand_in(self) -> "Corpus":
        return replace(self, parts=[replace(part, stands_in=True) for part in self.parts])

    def groups_of_rows(self) -> np.ndarray:
        """For each row, the group that batches draw it from: its language pair, or its replayed set."""
        groups = np.array([self._group_of(place) for place in range(len(self.parts))], dtype=np.int16)
        return np.repeat(groups, [len(part.rows) for part in self.parts])

    def replay_shares(self) -> dict[int, float]:
        """By group."""
        return {self._group_of(place): part.replay_share for place, part in enumerate(self.parts) if part.replay_share}

    def _group_of(self, place: int) -> int:
        part = self.parts[place]
        return len(self.parts) + place if part.replay_share else self.pairs.index(part.pair)

    def given_as(self, texts: Mapping[str, Dataset]) -> "Corpus":
        """With each part's `as_given` taken from `texts`, by its name."""
        return replace(self, parts=[replace(part, as_given=texts.get(part.name)) for part in self.parts])

    def texts(self, part: Part) -> Iterator[TextBlock]:
        """A part's sentences, a block at a time."""
        if part.text is None:
            yield from self._decoded(part)
            return

        start = part.rows.start
        for sources, targets in iter_pairs(part.text, part.direction.source_lang, part.direction.target_lang):
            stop = start + len(sources)
            yield TextBlock(range(start, stop), sources, targets)
            start = stop

    def _decoded(self, part: Part) -> Iterator[TextBlock]:
        for rows in blocks_of(part.rows):
            sources = part.codec.decode_sources([self.sources[row] for row in rows])
            targets = part.codec.decode_targets([self.labels[row] for row in rows])
            yield TextBlock(rows, sources, targets)

    def first_block(self, part: Part) -> TextBlock:
        """Enough of a part's sentences to tell what they are like."""
        return next(self.texts(part))

    def length_ratio(self, part: Part) -> float:
        """Target characters per source character."""
        block = self.first_block(part)
        return sum(map(len, block.targets)) / max(sum(map(len, block.sources)), 1)

    def sample(self, size: int, seed: int) -> "Corpus":
        """Up to `size` rows of each part."""
        random = np.random.default_rng(seed)
        parts = []
        taken: list[int] = []
        for part in self.parts:
            chosen = np.sort(random.choice(len(part.rows), min(size, len(part.rows)), replace=False))
            text = None if part.text is None else part.text.select(chosen, keep_in_memory=True)
            parts.append(
                Part(part.codec, range(len(taken), len(taken) + len(chosen)), text, replay_share=part.replay_share)
            )
            taken += (chosen + part.rows.start).tolist()

        sources = Ragged.of(self.sources[row] for row in taken)
        labels = Ragged.of(self.labels[row] for row in taken)
        return Corpus(parts, sources, labels)


def blocks_of(rows: range) -> list[range]:
    """`rows`, cut into blocks that are small enough to hold in memory."""
    return [rows[first : first + BLOCK_ROWS] for first in range(0, len(rows), BLOCK_ROWS)]
