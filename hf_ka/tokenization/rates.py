"""Estimate how often old-language text uses each piece, from a sample too small to show most of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch

from hf_ka.tokenization.segmenters import Segmenter, count_pieces
from hf_ka.tokenization.tables import Table
from hf_ka.tokenization.texts import LanguageText

TYPICAL_LENGTH = 30  # tokens a sentence, for languages without a sample
PRIOR_OCCURRENCES = 4.0  # the tokenizer's scores weigh as much as this many occurrences in the sample
RARE_BELOW = 3  # expected occurrences; only rarer pieces are used to correct the prior
MAX_RARE_COUNT = 6  # a rare piece's occurrences beyond this are left out of the corrections
SHAPE_SMOOTHING = 10  # occurrences that pull the correction for a shape of piece towards none
RIDGE = 1500.0  # pulls the regression on embeddings towards no correction
SIGN_WEIGHT = 5.0  # so that it pulls less on the three other features than on one dimension of an embedding
STEM_LENGTH = 5  # letters that related words share
_WORD_START_MARKS = "▁Ġ"  # SentencePiece's, and that of byte-level BPE


class _Shape(NamedTuple):
    """The features by which pieces are grouped, to learn how far the scores are off for each group."""

    starts_word: bool
    is_title_case: bool
    is_upper_case: bool
    is_alphabetic: bool
    is_short: bool
    has_relative: bool  # the sample has a word with the same stem that is spelled without the piece


def probabilities(segmenter: Segmenter) -> dict[str, float]:
    """Each piece's probability by the tokenizer's own scores.

    BPE knows only the order of its merges, so Zipf's law stands in.
    """
    scores = np.array(list(segmenter.pieces.scores.values()))
    if segmenter.is_bpe:
        ranks = np.argsort(np.argsort(-scores, kind="stable"))
        weights = 1 / (10 + ranks)
    else:
        weights = np.exp(scores - scores.max())

    normalised = weights / weights.sum()
    return dict(zip(segmenter.pieces.scores, normalised.tolist(), strict=True))


def word_rates(segmenter: Segmenter, text: LanguageText) -> dict[str, float]:
    """The occurrences a sentence of each word in a language's sample."""
    counts = Counter(word for line in text.sample for word in segmenter.words(line))
    return {word: count / len(text.sample) for word, count in counts.items()}


def old_rates(
    table: Table,
    segmenter: Segmenter,
    texts: Sequence[LanguageText],
    words_by_text: Sequence[Collection[str]],
    scores_weight: float,
) -> dict[str, float]:
    """Each piece's occurrences a sentence, averaged over the old languages.

    Those are the languages of `texts`, and `scores_weight` more for which only the tokenizer's scores speak.

    Each language's counts update a Gamma prior. Its mean is the piece's probability, shared out among the languages
    that the piece looks like: a tokenizer trained mostly on English gives a common German piece a low score.
    """
    by_piece = probabilities(segmenter)
    pieces = list(by_piece)
    prior = np.array(list(by_piece.values()))
    features = _features(table, pieces, prior)
    shares_by_text = _language_shares(pieces, words_by_text)

    total = scores_weight * TYPICAL_LENGTH * prior
    for text, words, shares in zip(texts, words_by_text, shares_by_text, strict=True):
        counts = count_pieces(segmenter, text.batches_to_count())
        seen = np.array([counts.pieces.get(piece, 0) for piece in pieces])

        expected = prior * shares / (prior @ shares) * seen.sum()
        expected = _corrected_by_sample(expected, seen, _shape_numbers(pieces, words), features)

        # The mean of the Gamma posterior, as a rate a sentence.
        total += text.weight * (seen + PRIOR_OCCURRENCES) * expected / (expected + PRIOR_OCCURRENCES) / counts.sentences

    rates = total / (sum(text.weight for text in texts) + scores_weight)
    return dict(zip(pieces, rates.tolist(), strict=True))


def _corrected_by_sample(
    expected: np.ndarray, seen: np.ndarray, shapes: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Correct the expected counts by how far off they are for pieces of the same shape, and then for similar pieces.

    Only rare pieces are compared, because common ones would drown the evidence.
    """
    is_rare = expected < RARE_BELOW
    rare_seen = np.where(is_rare, np.minimum(seen, MAX_RARE_COUNT), 0)

    seen_by_shape = np.bincount(shapes, rare_seen)
    expected_by_shape = np.bincount(shapes, np.where(is_rare, expected, 0.0))
    shape_factors = (seen_by_shape + SHAPE_SMOOTHING) / (expected_by_shape + SHAPE_SMOOTHING)
    expected = expected * shape_factors[shapes]

    return expected * _feature_factors(features, rare_seen, np.where(is_rare, expected, 0.0))


def _trigrams(text: str) -> list[str]:
    """The character trigrams of a text. A shorter text is its own one trigram."""
    return [text[start : start + 3] for start in range(max(len(text) - 2, 1))]


def _language_shares(pieces: Sequence[str], words_by_language: Sequence[Collection[str]]) -> list[np.ndarray]:
    """For each language, P(language | piece) of every piece, by naive Bayes over character trigrams."""
    if not words_by_language:
        return []

    # List the numbers of all pieces' trigrams end to end, and note where each piece's begin.
    trigram_numbers: dict[str, int] = {}
    trigrams_of_pieces: list[int] = []
    starts = []
    for piece in pieces:
        starts.append(len(trigrams_of_pieces))
        for trigram in _trigrams(piece):
            trigrams_of_pieces.append(trigram_numbers.setdefault(trigram, len(trigram_numbers)))

    frequencies = []
    for words in words_by_language:
        counts = Counter(trigram for word in words for trigram in _trigrams(word))
        frequencies.append(np.array([counts[trigram] for trigram in trigram_numbers]) / max(counts.total(), 1))
    log_frequencies = np.log(np.stack(frequencies, axis=1) + 1e-5)

    # Overlapping trigrams are far from independent, hence the half.
    log_likelihoods = np.add.reduceat(log_frequencies[trigrams_of_pieces], starts) / 2
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    shares = likelihoods / likelihoods.sum(axis=1, keepdims=True)
    return list(shares.T)


def _shape_numbers(pieces: Sequence[str], words: Collection[str]) -> np.ndarray:
    """A number for each piece, which is the same for pieces of the same `_Shape`."""
    words_by_stem = defaultdict(list)
    for word in words:
        words_by_stem[word[1 : STEM_LENGTH + 1].lower()].append(word)

    number_of_shape: dict[_Shape, int] = {}
    numbers = []
    for piece in pieces:
        starts_word = piece[0] in _WORD_START_MARKS
        letters = piece[1:] if starts_word else piece
        relatives = words_by_stem.get(letters[:STEM_LENGTH].lower(), [])
        shape = _Shape(
            starts_word=starts_word,
            is_title_case=letters.istitle(),
            is_upper_case=letters.isupper(),
            is_alphabetic=letters.isalpha(),
            is_short=len(letters) < STEM_LENGTH,
            has_relative=any(letters not in word for word in relatives),
        )
        numbers.append(number_of_shape.setdefault(shape, len(number_of_shape)))
    return np.array(numbers)


def _features(table: Table, pieces: Sequence[str], prior: np.ndarray) -> np.ndarray:
    """Each piece's embedding, and three signs of how common it is. A piece without a row borrows the last."""
    assert table.embeddings is not None
    last_id = len(table.embeddings) - 1
    ids = [min(table.ids.get(piece, last_id), last_id) for piece in pieces]
    embeddings = table.embeddings[ids].cpu().float().numpy()

    # A row's norm tells how much the model was trained on it, which the tokenizer's score does not.
    signs = np.stack([np.linalg.norm(embeddings, axis=1), prior, [len(piece) for piece in pieces]], axis=1)
    signs = np.log(signs + 1e-12).astype(np.float32)
    return np.hstack([_standardised(embeddings), SIGN_WEIGHT * _standardised(signs)])


def _standardised(columns: np.ndarray) -> np.ndarray:
    """With mean 0 and variance 1 in every column. The array is changed in place, since it can be large."""
    columns -= columns.mean(0)
    columns /= columns.std(0) + 1e-6
    return columns


def _feature_factors(features: np.ndarray, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A factor for each piece's expected count, by Poisson regression on its features.

    The model has placed pieces by language, topic and register, so those near the ones in the sample are likelier too.
    The products use einsum because the result of BLAS depends on the number of threads.
    """
    weights = torch.zeros(features.shape[1], dtype=torch.float64)

    def log_factors() -> np.ndarray:
        return np.einsum("pd,d->p", features, weights.numpy().astype(np.float32)).clip(-10, 10)

    def loss_and_gradient() -> float:
        logs = log_factors()
        predicted = expected * np.exp(logs)
        gradient = np.einsum("pd,p->d", features, (predicted - seen).astype(np.float32))
        weights.grad = torch.from_numpy(gradient) + RIDGE * weights
        return float((predicted - seen * logs).sum() + RIDGE / 2 * weights.square().sum())

    optimizer = torch.optim.LBFGS([weights], max_iter=20, line_search_fn="strong_wolfe")
    optimizer.step(loss_and_gradient)
    return np.exp(log_factors())
