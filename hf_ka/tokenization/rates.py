"""Estimate how often old-language text uses each piece, from a sample too small to show most of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import torch

from hf_ka.tokenization.counting import count_pieces
from hf_ka.tokenization.segmenters import Segmenter
from hf_ka.tokenization.texts import Text
from hf_ka.tokenization.vocabulary import Table

TYPICAL_LENGTH = 30  # tokens a sentence, for languages without a sample
RIDGE = 500.0  # pulls the regression on embeddings towards no correction
STEM = 5  # letters that kindred words share
TRUST = 2.0  # the tokenizer's scores weigh as much as this many occurrences


def probabilities(segmenter: Segmenter) -> dict[str, float]:
    """What the tokenizer itself says. BPE knows only the order of its merges, so Zipf's law stands in."""
    scores = segmenter.pieces.scores
    values = np.array(list(scores.values()))
    if segmenter.is_bpe:
        weights = 1 / (10 + np.argsort(np.argsort(-values, kind="stable")))
    else:
        weights = np.exp(values - values.max())
    return dict(zip(scores, (weights / weights.sum()).tolist(), strict=True))


def word_rates(segmenter: Segmenter, text: Text) -> dict[str, float]:
    counts = Counter(word for line in text.sample for word in segmenter.words(line))
    return {word: count / len(text.sample) for word, count in counts.items()}


def _trigrams(text: str) -> list[str]:
    return [text[start : start + 3] for start in range(max(len(text) - 2, 1))]


def _language_shares(pieces: Sequence[str], vocabularies: Sequence[Collection[str]]) -> np.ndarray:
    """P(language | piece) by naive Bayes over character trigrams: a piece a row."""
    index: dict[str, int] = {}
    grams = [[index.setdefault(gram, len(index)) for gram in _trigrams(piece)] for piece in pieces]
    flat, starts = np.concatenate(grams), np.cumsum([0, *map(len, grams[:-1])])
    columns = []
    for words in vocabularies:
        seen = Counter(gram for word in words for gram in _trigrams(word))
        columns.append(np.array([seen[gram] for gram in index]) / max(seen.total(), 1))
    # Overlapping trigrams are far from independent, hence the half.
    fit = np.add.reduceat(np.log(np.stack(columns, 1) + 1e-5)[flat], starts) / 2
    shares = np.exp(fit - fit.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


def _kinds(pieces: Sequence[str], words: Collection[str]) -> np.ndarray:
    """Number the pieces by their shape, and by whether the sample has a kindred word that is spelled without them."""
    families = defaultdict(list)
    for word in words:
        families[word[1 : STEM + 1].lower()].append(word)
    kinds: dict[tuple[bool, ...], int] = {}
    found = []
    for piece in pieces:
        begins = piece[0] in "▁Ġ"
        letters = piece[begins:]
        kin = any(letters not in word for word in families.get(letters[:STEM].lower(), ()))
        kind = begins, letters.istitle(), letters.isupper(), letters.isalpha(), len(letters) < STEM, kin
        found.append(kinds.setdefault(kind, len(kinds)))
    return np.array(found)


def _features(table: Table, pieces: Sequence[str]) -> np.ndarray:
    """Each piece's embedding, standardised. The few pieces without a row borrow the last."""
    last = len(table.embeddings) - 1
    rows = table.embeddings[[min(table.ids.get(piece, last), last) for piece in pieces]].cpu().float().numpy()
    rows -= rows.mean(0)
    rows /= rows.std(0) + 1e-12
    return rows


def _likeness(features: np.ndarray, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A factor for each piece's expected count, by Poisson regression on its embedding.

    The model has placed pieces by language, topic and register, so those near the ones in the sample are likelier too.
    The products use einsum because the result of BLAS depends on the number of threads.
    """
    weights = torch.zeros(features.shape[1], dtype=torch.float64)

    def logs() -> np.ndarray:
        return np.einsum("pd,d->p", features, weights.numpy().astype(np.float32)).clip(-10, 10)

    def loss() -> float:
        shift = logs()
        mean = expected * np.exp(shift)
        slope = np.einsum("pd,p->d", features, (mean - seen).astype(np.float32))
        weights.grad = torch.from_numpy(slope) + RIDGE * weights
        return float((mean - seen * shift).sum() + RIDGE / 2 * weights.square().sum())

    torch.optim.LBFGS([weights], max_iter=20, line_search_fn="strong_wolfe").step(loss)
    return np.exp(logs())


def old_rates(
    table: Table, segmenter: Segmenter, texts: Sequence[Text], vocabularies: Sequence[Collection[str]], unsampled: float
) -> dict[str, float]:
    """Occurrences a sentence, averaged over the sampled languages and `unsampled` more that only the scores speak for.

    Each language's counts update a Gamma prior. Its mean is the piece's probability, shared out among the languages
    that the piece looks like: a tokenizer trained mostly on English gives a common German piece a low score.
    """
    known = probabilities(segmenter)
    pieces, prior = list(known), np.array(list(known.values()))
    total = unsampled * TYPICAL_LENGTH * prior
    rows = _features(table, pieces)
    shares = list(_language_shares(pieces, vocabularies).T) if texts else []
    for text, words, share in zip(texts, vocabularies, shares, strict=True):
        counts = count_pieces(segmenter, text.evidence())
        seen = np.array([counts.pieces.get(piece, 0) for piece in pieces])
        expected = prior * share / (prior @ share) * seen.sum()
        # The sample also shows how far the scores are off for each kind of piece. Common pieces would drown that.
        kinds, rare, capped = _kinds(pieces, words), expected < 3, np.minimum(seen, 6)
        found, foreseen = (np.bincount(kinds, rare * values) for values in (capped, expected))
        expected *= ((found + 10) / (foreseen + 10))[kinds]
        expected *= _likeness(rows, rare * capped, rare * expected)
        total += text.weight * (seen + TRUST) * expected / (expected + TRUST) / counts.sentences
    return dict(zip(pieces, (total / (sum(text.weight for text in texts) + unsampled)).tolist(), strict=True))
