"""Sources that are made of a tokenizer's own pieces.

A tokenizer remembers what its model was trained on: a Unigram piece's score is its log-frequency there. Pieces drawn
by those frequencies are nonsense, but they reach all that the model knows, in the proportions in which it learned it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np
import regex
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.corpus.language_check import likeness_to
from hf_ka.errors import HfKaError
from hf_ka.models.directions import is_marian
from hf_ka.soft_targets.buckets import Vocabulary
from hf_ka.tokenization.tables import SOURCE_TABLE, PairSide, read_tables

Piece = TypeVar("Piece", str, int)

_FEWEST_PIECES, _MOST_PIECES = 5, 19  # in a source, between its beginning and its end
_SHARE_OF_SENTENCES = 0.75
_BEGINNING = regex.compile(r" \p{Lu}")
_ENDING = regex.compile(r" ?\p{Sentence_Terminal}")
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
        self._begins = np.array([_BEGINNING.match(piece) is not None for piece in self._pieces])
        self._ends = np.array([_ENDING.fullmatch(piece) is not None for piece in self._pieces])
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

        shares, random = self._by_language[language], np.random.default_rng(seed)

        def draw(size: int, among: np.ndarray) -> list[str]:
            weights = shares * among
            if not weights.any():  # such as capitals, in a script that has none
                return [""] * size
            return [self._pieces[piece] for piece in random.choice(len(shares), size, p=weights / weights.sum())]

        # Most begin and end as sentences do, since that is where a model learns when to stop.
        lengths = random.integers(_FEWEST_PIECES, _MOST_PIECES + 1, count)
        middles = iter(draw(lengths.sum(), ~self._ends))
        texts = []
        for length, first, last in zip(lengths, draw(count, self._begins), draw(count, self._ends), strict=True):
            middle = "".join(islice(middles, length))
            texts.append(first + middle + last.strip() if random.random() < _SHARE_OF_SENTENCES else middle)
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
