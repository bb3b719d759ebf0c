"""A dev or test set, as one model reads it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from datasets import Dataset
from transformers import PreTrainedModel

from hf_ka.data.pairs import iter_pairs
from hf_ka.errors import HfKaError
from hf_ka.metrics import CorpusScores, Quality, corpus_scores
from hf_ka.models.codec import Codec, longest_side
from hf_ka.models.decoding import generation_limit
from hf_ka.models.directions import Direction
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


@dataclass(frozen=True, eq=False)
class EvalSet:
    codec: Codec
    sources: list[str]
    references: list[str]

    @classmethod
    def of(cls, codec: Codec, text: Dataset) -> Self:
        sources: list[str] = []
        references: list[str] = []
        for source_block, target_block in iter_pairs(text, codec.direction.source_lang, codec.direction.target_lang):
            sources += source_block
            references += target_block
        return cls(codec, sources, references)

    @property
    def direction(self) -> Direction:
        return self.codec.direction

    def long_pairs(self, most_tokens: int | None = None) -> dict[int, int]:
        """The tokens in the longer side of each pair that is too long to be scored, by its row."""
        sides = zip(self.codec.encode_sources(self.sources), self.codec.encode_targets(self.references), strict=True)
        lengths = [max(len(source), len(reference)) for source, reference in sides]
        limit = longest_side(self.codec.config)
        limit = min(limit, most_tokens or limit)
        return {row: length for row, length in enumerate(lengths) if length > limit}

    def without_long_pairs(self, name: str) -> "EvalSet":
        """The score of a source that was cut would say nothing about the model."""
        long_pairs = self.long_pairs()
        if not long_pairs:
            return self

        limit = longest_side(self.codec.config)
        if len(long_pairs) == len(self.sources):
            raise HfKaError(f"Every pair of {name} has a side of more than {limit} tokens. Put one sentence on a line.")
        logger.warning(
            "%d pairs of %s have a side of over %d tokens, and are not scored.", len(long_pairs), name, limit
        )
        rows = [row for row in range(len(self.sources)) if row not in long_pairs]
        return EvalSet(self.codec, [self.sources[row] for row in rows], [self.references[row] for row in rows])

    def sample(self, size: int, seed: int) -> "EvalSet":
        rows = np.random.default_rng(seed).permutation(len(self.sources))[:size]
        return EvalSet(self.codec, [self.sources[row] for row in rows], [self.references[row] for row in rows])

    def features(self) -> list[dict[str, list[int]]]:
        """Rows for the stock evaluation loop, cut to the model's limit."""
        limit = longest_side(self.codec.config)
        sources = [ids[:limit] for ids in self.codec.encode_sources(self.sources)]
        targets = [ids[:limit] for ids in self.codec.encode_targets(self.references)]
        return [
            {"input_ids": source, "attention_mask": [1] * len(source), "labels": target}
            for source, target in zip(sources, targets, strict=True)
        ]

    def scores(self, hypotheses: list[str], quality: Quality) -> CorpusScores:
        return corpus_scores(hypotheses, self.references, self.sources, self.direction.target_lang, quality)

    def within_limit(self, outputs: list[str], max_length: int) -> list[str]:
        """Another system's outputs, cut where this set's model would have had to stop."""
        cut = []
        for output, ids in zip(outputs, self.codec.encode_targets(outputs), strict=True):
            # Two of the positions go to the decoder's first token and to the end token.
            cut.append(output if len(ids) < max_length else self.codec.decode_targets([ids[: max_length - 2]])[0])
        return cut

    def longest_reference(self) -> int:
        """In the model's tokens."""
        return max(map(len, self.codec.encode_targets(self.references)))


def length_limit(model: PreTrainedModel, sets: Iterable[EvalSet], wanted: int | None) -> int:
    """The longest output: what the user wants, or else a limit with room for every reference."""
    longest = max(eval_set.longest_reference() for eval_set in sets)
    return generation_limit(model, wanted, longest)
