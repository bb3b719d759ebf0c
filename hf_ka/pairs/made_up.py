"""Sources that are made of a tokenizer's own pieces.

A tokenizer remembers what its model was trained on: a Unigram piece's score is its log-frequency there. Pieces drawn
by those frequencies are nonsense, but they reach all that the model knows, in the proportions in which it learned it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.corpus.language_check import likeness_to
from hf_ka.errors import HfKaError
from hf_ka.models.directions import is_marian
from hf_ka.soft_targets.buckets import Vocabulary
from hf_ka.tokenization.tables import SOURCE_TABLE, PairSide, read_tables

Piece = TypeVar("Piece", str, int)

_FEWEST_PIECES, _MOST_PIECES = 6, 18  # in a source
_PIECES_KNOWN = 30_000  # the most frequent ones. The rest would hardly ever be drawn
_ZIPF_OFFSET = 20  # where a piece's rank has to stand in for its frequency


class PieceFrequencies:
    """Of the source side. Each piece is given as text, with a space where it begins a word."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        scores = _unigram_scores(model, tokenizer)
        self._are_measured = bool(scores)
        weights = {piece: np.exp(score) for piece, score in scores.items()} or _weights_by_rank(tokenizer)

        self._pieces = sorted(weights, key=weights.__getitem__, reverse=True)[:_PIECES_KNOWN]
        self._shares = np.array([weights[piece] for piece in self._pieces])
        self._shares /= self._shares.sum()
        self._by_language: dict[str, np.ndarray] = {}

    def novelty_of(self, sentences: Sequence[str]) -> float:
        """How much of the tokenizer's frequencies the text lacks. Ranks cannot tell, and give 0."""
        if not self._are_measured:
            return 0.0
        counts = Counter[str](piece.replace("▁", " ") for text in sentences for piece in self._tokenizer.tokenize(text))
        return novelty(counts, dict(zip(self._pieces, self._shares, strict=True)))

    def sources(self, count: int, language: str, all_languages: Sequence[str], seed: Sequence[int]) -> list[str]:
        """In `language`, as far as single pieces show one. The tokenizer serves `all_languages`."""
        if language not in self._by_language:
            shares = self._shares * likeness_to(language, all_languages, self._pieces)
            self._by_language[language] = shares / shares.sum()

        random = np.random.default_rng(seed)
        lengths = random.integers(_FEWEST_PIECES, _MOST_PIECES + 1, count)
        drawn = random.choice(len(self._pieces), lengths.sum(), p=self._by_language[language])
        texts = ("".join(self._pieces[piece] for piece in row) for row in np.split(drawn, np.cumsum(lengths)[:-1]))
        return [" ".join(text.split()) for text in texts if text.strip()]


def novelty(sample: Counter[Piece], usual: Mapping[Piece, float]) -> float:
    """From 0 where the `sample` has each piece as often as is `usual`, to 1 where they share none.

    What a sample of that size would lack by chance is taken off.
    """
    size = sample.total()
    if not size or not usual:
        return 1.0
    shares = np.array(list(usual.values())) / sum(usual.values())
    own = np.array([sample[piece] for piece in usual]) / size
    by_chance = np.random.default_rng(0).multinomial(size, shares) / size
    return float((shares - own).clip(min=0).sum() - (shares - by_chance).clip(min=0).sum())


def _unigram_scores(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> dict[str, float]:
    """Empty for any other kind of tokenizer."""
    try:
        segmenters = read_tables(model, tokenizer)[SOURCE_TABLE].segmenters
    except HfKaError:
        return {}
    segmenter = segmenters.get(PairSide.SOURCE) or segmenters[PairSide.BOTH]
    if segmenter.is_bpe:
        return {}
    # A piece that was put in by hand has a score of 0, which is no frequency.
    return {piece.replace("▁", " "): score for piece, score in segmenter.pieces.scores.items() if score < 0}


def _weights_by_rank(tokenizer: PreTrainedTokenizerBase) -> dict[str, float]:
    """BPE numbers its pieces as it merges them, the most frequent first. Its single characters are mostly rare."""
    if is_marian(tokenizer):
        source = tokenizer.spm_source
        rows = [row for row in range(len(source)) if not source.is_control(row) and not source.is_unknown(row)]
        pieces = [source.id_to_piece(row).replace("▁", " ") for row in rows]
    else:
        texts = Vocabulary.of(tokenizer, len(tokenizer)).texts
        pieces = [text.decode(errors="ignore") for text in texts if text]

    ranked = [piece for piece in pieces if len(piece) > 1 or piece in (".", ",")]
    return {piece: 1 / (rank + _ZIPF_OFFSET) for rank, piece in enumerate(ranked or pieces)}
