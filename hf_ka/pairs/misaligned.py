"""Find the pairs whose sides do not translate each other, or only in part.

No fixed score can tell a wrong pair from a hard one. So the corpus is set beside a copy that is spoiled on purpose,
and a classifier learns what tells the two apart, as in Bicleaner (Sánchez-Cartagena et al. 2018). How many real pairs
score like spoiled ones shows how much of the corpus is wrong. A pair goes if it is then more likely wrong than right.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np
import regex
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.corpus.ragged import Ragged
from hf_ka.data.pairs import PairList
from hf_ka.evaluation.forcing import forced
from hf_ka.models.codec import Codec, Markers, codec_for, longest_side
from hf_ka.models.directions import UnknownPair
from hf_ka.progress import progress
from hf_ka.tokenization.counterparts import count_links

Pair: TypeAlias = tuple[str, str]
# For each target, how much better it is explained by its source than by none, and how likely it is to end there.
SourceUse: TypeAlias = Callable[[Sequence[Pair]], np.ndarray]

MISALIGNED = "misaligned"
CUT_OFF = "cut off"

_FEWEST_PAIRS = 50  # with fewer, nothing can be learned from the corpus
_FEWEST_SPOILED, _MOST_SPOILED = 250, 1000
_LEXICON_PAIRS = 6000
_FOLDS = 3  # no pair is judged by a lexicon that has learned it
_LOW = 0.3  # a rank among spoiled pairs, which hardly any right pair falls under
_BLOCK_PAIRS = 1024
_MOST_CHARACTERS = 600  # of a side. The rest adds time, and no evidence

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\p{Line_Break=SA}{1,3}|\w+")
_STEM = 6  # letters
_MARK = regex.compile(r"\d+|[^\w\s,.'’\"“”„«»\-–—]")  # numbers, and the signs that every language writes alike


def find_misaligned(
    pairs: PairList, judged: np.ndarray, source_use: SourceUse | None, passes_rules: Callable[[Pair], bool]
) -> dict[int, str]:
    """The reason for each of the rows `judged` that is wrong. The other pairs only help to learn the corpus."""
    if len(pairs) < _FEWEST_PAIRS or not len(judged):
        return {}
    random = np.random.default_rng(0)
    features = _Features(pairs, source_use, random)
    real = features.of(pairs.select(judged), judged)

    def shuffled(row: int) -> Pair:
        """With a source of the same fold, so that the pair is as new to its lexicon as a real one."""
        others = range(row % _FOLDS, len(pairs), _FOLDS)
        return pairs[others[(row // _FOLDS + random.integers(1, len(others))) % len(others)]][0], pairs[row][1]

    def cut_off(row: int) -> Pair:
        source, target = pairs[row]
        words = target.split()
        return source, " ".join(words[: round(len(words) * random.uniform(0.3, 0.6))]) if len(words) > 3 else ""

    reasons: dict[int, str] = {}
    for reason, spoil in ((MISALIGNED, shuffled), (CUT_OFF, cut_off)):
        drawn = random.choice(judged, np.clip(len(judged), _FEWEST_SPOILED, _MOST_SPOILED))
        made = [(row, pair) for row in drawn for pair in [spoil(row)] if pair[1] and passes_rules(pair)]
        left = np.flatnonzero(~np.isin(judged, list(reasons)))
        # The rules catch nearly all of that kind, or the corpus has too few pairs that can be spoiled so.
        if len({row for row, _ in made}) < _FEWEST_PAIRS or not len(left):
            continue

        spoiled = features.of([pair for _, pair in made], np.array([row for row, _ in made]))
        trusted = left
        for _ in range(2):  # the second time, without the real pairs that look spoiled
            weights = _logistic_regression(real[random.permutation(trusted)[:_MOST_SPOILED]], spoiled)
            ranks = np.searchsorted(np.sort(spoiled @ weights), real[left] @ weights) / len(spoiled)
            trusted = left[ranks >= min(0.5, np.median(ranks))]
        reasons |= dict.fromkeys(judged[left[ranks < _cut(ranks)]].tolist(), reason)
    return reasons


def _cut(ranks: np.ndarray) -> float:
    """The rank among spoiled pairs under which most real pairs are wrong.

    Wrong pairs spread evenly over the ranks, and right ones grow rarer towards the bottom. So the number of wrong ones
    is the density that is left at the bottom (Storey 2002), less any trend that shows there.
    """
    lowest, next_lowest = np.histogram(ranks, [0, _LOW, 2 * _LOW])[0]
    trend = max(next_lowest - lowest - 2 * math.sqrt(lowest + next_lowest), 0)
    wrong = (lowest + next_lowest - 3 * trend) / (2 * _LOW)
    if wrong <= 0:
        return 0.0

    # Under a cut, twice the wrong pairs less all pairs is the wrong ones less the right ones.
    ordered = np.sort(ranks)
    net_gain = 2 * wrong * ordered - np.arange(1, len(ordered) + 1)
    return max(float(np.nextafter(ordered[net_gain.argmax()], 2)) if net_gain.max() > 0 else 0.0, _LOW)


def _logistic_regression(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """By Newton's method, with a ridge. The weights are for the features as they are given."""
    features = np.concatenate([positive, negative], dtype=float)
    scale = features.std(axis=0) + 1e-6
    inputs = np.column_stack([(features - features.mean(axis=0)) / scale, np.ones(len(features))])
    labels = np.arange(len(features)) < len(positive)

    weights = np.zeros(inputs.shape[1])
    for _ in range(12):
        predicted = 0.5 + 0.5 * np.tanh(inputs @ weights / 2)
        curvature = (inputs.T * predicted * (1 - predicted)) @ inputs + np.eye(len(weights))
        weights += np.linalg.solve(curvature, inputs.T @ (labels - predicted) - weights)
    return weights[:-1] / scale


class _Features:
    """What a source and a target have in common: length, spelling, signs, words, and the student's opinion."""

    def __init__(self, pairs: PairList, source_use: SourceUse | None, random: np.random.Generator) -> None:
        self._source_use = source_use
        rows = random.permutation(len(pairs))[:_LEXICON_PAIRS]
        self._ratio = float(np.median([math.log(len(pairs[row][1]) / len(pairs[row][0])) for row in rows]))
        self._lexicons = [_lexicons_of([pairs[row] for row in rows if row % _FOLDS != fold]) for fold in range(_FOLDS)]

    def of(self, pairs: Iterable[Pair], rows: np.ndarray) -> np.ndarray:
        """For each pair. `rows` are those of the corpus that they were made from."""
        blocks, remaining = [], iter(pairs)
        for start in progress(range(0, len(rows), _BLOCK_PAIRS), desc="Cleaning", unit="block"):
            some, folds = list(islice(remaining, _BLOCK_PAIRS)), rows[start : start + _BLOCK_PAIRS] % _FOLDS
            block = np.array([self._by_rules(*pair, fold) for pair, fold in zip(some, folds, strict=True)])
            blocks.append(block if self._source_use is None else np.column_stack([block, self._source_use(some)]))
        return np.concatenate(blocks, dtype=np.float32)

    def _by_rules(self, source: str, target: str, fold: int) -> list[float]:
        off_ratio = (math.log(len(target) / len(source)) - self._ratio) * max(len(source), len(target)) ** 0.25
        lengths = [off_ratio, abs(off_ratio), math.log(len(source))]
        source, target = source[:_MOST_CHARACTERS], target[:_MOST_CHARACTERS]

        ours, theirs = Counter(_MARK.findall(source)), Counter(_MARK.findall(target))
        marks = [math.log1p((ours & theirs).total()), math.log1p(((ours - theirs) + (theirs - ours)).total())]
        ends_alike = source[-1].isalnum() == target[-1].isalnum()

        our_grams, their_grams = _letter_grams(source), _letter_grams(target)
        spelling = math.sqrt(2 * len(our_grams & their_grams) / (len(our_grams) + len(their_grams) + 2))

        forward, backward = self._lexicons[fold]
        words = _stems(source), _stems(target)
        lexical = [forward.evidence(*words), backward.evidence(*words[::-1]), forward.ends_on(words[1][-1])]
        return [*lengths, *marks, ends_alike, spelling, *lexical]


def _letter_grams(text: str) -> set[str]:
    words = _WORD.findall(text.casefold())
    return {word[start : start + 4] for word in words for start in range(len(word) - 3)}


def _stems(text: str) -> list[str]:
    return [word[:_STEM] for word in _WORD.findall(text[:_MOST_CHARACTERS].casefold())] or [""]


class _Lexicon:
    """What the words of one side become on the other, as the corpus itself has it."""

    def __init__(self, links: Sequence[tuple[str, str, float]], sentences: Sequence[list[str]]) -> None:
        totals: dict[str, float] = {}
        for word, _, count in links:
            totals[word] = totals.get(word, 1.0) + count  # from 1, so that a word that was met once is not trusted
        self._translations: dict[str, dict[str, float]] = {}
        for word, translation, count in links:
            self._translations.setdefault(word, {})[translation] = count / totals[word]

        counts = Counter(word for sentence in sentences for word in sentence)
        total = counts.total()
        self._shares = {word: count / total for word, count in counts.items() if count > 1}
        self._counts, self._endings = counts, Counter(sentence[-1] for sentence in sentences)

    def ends_on(self, word: str) -> float:
        """How usual it is for a sentence to end on this word."""
        return math.log((self._endings[word] + 0.3) / (self._counts[word] + 1))

    def evidence(self, words: list[str], translated: list[str]) -> float:
        """How much likelier the `translated` words are, given the `words`."""
        expected: dict[str, float] = {}
        for word in words:
            for translation, probability in self._translations.get(word, {}).items():
                expected[translation] = expected.get(translation, 0.0) + probability / len(words)

        known = [word for word in translated if word in self._shares]
        total = sum(math.log(0.5 + 0.5 * expected.get(word, 0.0) / self._shares[word]) for word in known)
        return total / math.sqrt(len(translated))


def _lexicons_of(pairs: Sequence[Pair]) -> tuple[_Lexicon, _Lexicon]:
    """Of the sources, and of the targets."""
    sources, targets = ([_stems(pair[side])[:50] for pair in pairs] for side in (0, 1))
    names = list(dict.fromkeys(word for sentence in [*sources, *targets] for word in sentence))
    ids = {word: number for number, word in enumerate(names)}
    as_ids = [
        ([ids[w] for w in source], [ids[w] for w in target]) for source, target in zip(sources, targets, strict=True)
    ]

    left, right, counts = count_links(as_ids)
    links = [(names[left[link]], names[right[link]], float(counts[link])) for link in np.flatnonzero(counts > 0.1)]
    return _Lexicon(links, targets), _Lexicon([(other, word, count) for word, other, count in links], sources)


def source_use_for(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, pair: str, markers: Markers | None = None
) -> SourceUse | None:
    """None for a pair that the model cannot be asked for. Scores that say nothing get no weight by themselves."""
    try:
        return partial(_source_use, model, codec_for(model.config, tokenizer, pair, markers))
    except UnknownPair:
        return None


def _source_use(model: PreTrainedModel, codec: Codec, pairs: Sequence[Pair]) -> np.ndarray:
    """A hard target is unlikely with its source and without. Only a wrong one gains nothing from it."""
    limit = min(longest_side(model.config), 128) - 1
    labels = Ragged.of(
        ids[:-1][:limit] + ids[-1:] for ids in codec.encode_targets([target[:_MOST_CHARACTERS] for _, target in pairs])
    )
    own = Ragged.of(ids[:limit] for ids in codec.encode_sources([source[:_MOST_CHARACTERS] for source, _ in pairs]))

    def log_probabilities(sources: Ragged) -> np.ndarray:
        """Of every token, pair after pair."""
        rows, found = [], []
        for batch in forced(model, sources, labels):
            rows.append(batch.rows)
            found.append(-torch.nn.functional.cross_entropy(batch.logits, batch.gold, reduction="none").cpu().numpy())
        return np.concatenate(found)[np.argsort(np.concatenate(rows), kind="stable")]

    with_source = log_probabilities(own)
    gains = with_source - log_probabilities(Ragged.of(codec.encode_sources([""]) * len(pairs)))
    # A word that the source does not explain counts only so much against it, since translators are free.
    by_token = np.logaddexp(gains.clip(max=6), 0) - math.log(2)
    use = np.bincount(np.repeat(np.arange(len(pairs)), labels.lengths), by_token) / np.sqrt(labels.lengths)
    return np.column_stack([use, with_source[labels.starts + labels.lengths - 1].clip(min=-10)])
