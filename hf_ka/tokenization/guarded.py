"""Our strategy: refuse candidates that would recut old text, and evict a piece only for one that saves clearly more."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from hf_ka.progress import progress
from hf_ka.tokenization.candidates import PiecePool
from hf_ka.tokenization.rates import TYPICAL_LENGTH, old_rates, probabilities, word_rates
from hf_ka.tokenization.respelling import min_cost
from hf_ka.tokenization.segmenters import Pieces, Segmenter, count_pieces
from hf_ka.tokenization.selection import TableTask, all_merges, match
from hf_ka.tokenization.tables import PairSide, Swap, Table, TablePlan

# ----------------------------------------------------------------------------------------------------------------------
# Find the candidates that would change how old-language text is cut.

# In uses a sentence. It is above 0 because a large corpus holds nearly every short string once, in some foreign name.
TOLERATED_RATE = 1 / 5_000
NEAR_MISS = 0.02  # a candidate inside an old word, though not chosen there, counts as this much of a use
NEAR_MISS_MAX_RATE = 1e-3  # a more frequent word counts for no more than this in a near miss


class Recuts(NamedTuple):
    """What the candidates would do to old-language text."""

    refused: set[str]  # the candidates that the old samples would use too often
    risks: dict[str, float]  # how often an old sentence is expected to use each candidate


class RecutDetector:
    """Tries candidates on the words of the old languages.

    Args:
        segmenter: The old segmenter.
        candidates: The new pieces that are longer than one character.
        old_languages: Each old language's words, with their occurrences a sentence.
        prefix_words: The words of the model's prefixes, which are in every sentence.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        candidates: Collection[str],
        old_languages: Sequence[Mapping[str, float]],
        prefix_words: Sequence[str],
    ) -> None:
        self._candidates = set(candidates)
        self._language_count = max(len(old_languages), 1)

        # The risk in text that no sample shows.
        old_probabilities = probabilities(segmenter)
        self._unseen_risks = {piece: _rate_of_old_spelling(piece, old_probabilities) for piece in candidates}

        # Only a word that has a candidate inside it can be cut anew, so the others need not be tried.
        self._word_rates = defaultdict[str, float](float, dict.fromkeys(prefix_words, 1.0))
        beginnings = {piece[:end] for piece in candidates for end in range(1, len(piece) + 1)}
        for words in old_languages:
            for word, rate in words.items():
                inside = self._candidates.intersection(_substrings_among(word, beginnings))
                if inside:
                    self._word_rates[word] += rate
                for piece in inside:
                    self._unseen_risks[piece] += NEAR_MISS * min(rate, NEAR_MISS_MAX_RATE) / self._language_count

    def inspect(self, trial: Segmenter) -> Recuts:
        """Cut the old words with a segmenter that has candidates, and see which of them it uses."""
        use_rates = defaultdict[str, float](float)
        for word, rate in self._word_rates.items():
            for piece in self._candidates.intersection(trial.split(word)):
                use_rates[piece] += rate

        refused = {piece for piece, rate in use_rates.items() if rate > TOLERATED_RATE}
        risks = {
            piece: unseen_risk + use_rates.get(piece, 0.0) / self._language_count
            for piece, unseen_risk in self._unseen_risks.items()
        }
        return Recuts(refused, risks)


def _rate_of_old_spelling(piece: str, old_probabilities: Mapping[str, float]) -> float:
    """How often a sentence has the old pieces that spell `piece` in a row. It is 0 if a character is new."""
    parts = min_cost(piece, old_probabilities)
    return TYPICAL_LENGTH * math.prod(old_probabilities.get(part, 0.0) for part in parts)


def _substrings_among(word: str, beginnings: Collection[str]) -> Iterator[str]:
    """The substrings of `word` that are in `beginnings`, a set that has every beginning of each of its members."""
    for start in range(len(word)):
        end = start + 1
        while end <= len(word) and word[start:end] in beginnings:
            yield word[start:end]
            end += 1


# ----------------------------------------------------------------------------------------------------------------------
# Choose among the other candidates.

MARGIN = 2.0  # a new piece must save this many tokens for each token that the eviction costs
MIN_UNCHANGED = 0.85  # without max_swaps, swapping stops where fewer old sentences would keep their ids
DROPPED_PER_ROUND = 0.2  # share of the candidates
CHANCE_OCCURRENCES = 2  # the candidates were fitted to this very text, so two occurrences are no evidence of a third

# How many languages the tokenizer's own scores count for, beside the old languages that have a sample.
SCORES_WEIGHT_IF_UNSAMPLED = 1.0  # some old language has no sample
SCORES_WEIGHT_IF_SAMPLED = 0.02

_ByPiece = defaultdict[str, float]  # 0 for a piece that it does not list


@dataclass(frozen=True)
class _Estimates:
    """What one round knows of each piece. All figures are per sentence."""

    savings: _ByPiece  # the tokens that a piece saves in new-language text
    risks: _ByPiece  # the uses of a candidate in old-language text
    old_rates: _ByPiece  # the uses of an old piece in old-language text


class _Appraisal(NamedTuple):
    """The savings and risks of `_Estimates`, as one segmenter sees them."""

    savings: dict[str, float]
    risks: dict[str, float]


class _SideCandidates:
    """One segmenter's candidates, as they are pruned."""

    def __init__(self, task: TableTask, side: PairSide, pool: PiecePool) -> None:
        self.pool = pool
        self._segmenter = task.table.segmenters[side]
        self._new_texts = [text for text in task.texts_of(side) if text.is_new]

        old_texts = [text for text in task.texts_of(side) if not text.is_new]
        old_words = [word_rates(self._segmenter, text) for text in old_texts]
        is_sampled = bool(old_texts) and side not in task.unsampled.sides
        scores_weight = SCORES_WEIGHT_IF_SAMPLED if is_sampled else SCORES_WEIGHT_IF_UNSAMPLED
        self.old_rates = old_rates(task.table, self._segmenter, old_texts, old_words, scores_weight)

        new_pieces = [piece for piece in pool.candidates.scores if len(piece) > 1 and piece not in pool.old.scores]
        prefix_words = [word for prefix in task.table.prefixes for word in self._segmenter.words(prefix)]
        self._detector = RecutDetector(self._segmenter, new_pieces, old_words, prefix_words)

        # Without a language's words to try them on, any candidate that its alphabet spells could recut it.
        for language in task.unsampled.added_earlier:
            if language.side == side:
                self.drop(piece for piece in new_pieces if language.alphabet.issuperset(piece))

    def drop(self, pieces: Iterable[str]) -> None:
        """Withdraw these candidates, and whatever BPE would merge from them."""
        candidates = self.pool.candidates
        dropped = set(pieces)
        for left, right in candidates.merges:
            if left in dropped or right in dropped:
                dropped.add(left + right)

        scores = {piece: score for piece, score in candidates.scores.items() if piece not in dropped}
        merges = [(left, right) for left, right in candidates.merges if left + right in scores]
        self.pool = PiecePool(self.pool.old, Pieces(scores, merges))

    def appraise(self) -> _Appraisal:
        """Drop the candidates that would recut old text, and estimate the savings and risks of what is left."""
        if not self._new_texts:
            return _Appraisal({}, {})

        while True:  # a word whose candidate is refused may fall to another candidate
            union = self.pool.union()
            trial = self._segmenter.with_pieces(union)
            recuts = self._detector.inspect(trial)
            if not recuts.refused:
                break
            self.drop(recuts.refused)

        rates = self._rates_in_new_text(trial)
        savings = {piece: rate * _extra_tokens(piece, union.scores) for piece, rate in rates.items()}
        return _Appraisal(savings, recuts.risks)

    def _rates_in_new_text(self, trial: Segmenter) -> _ByPiece:
        """Each piece's uses a sentence, added up over the new languages."""
        rates = _ByPiece(float)
        for text in self._new_texts:
            counts = count_pieces(trial, text.sample_batches())
            for piece, count in counts.pieces.items():
                rates[piece] += max(count - CHANCE_OCCURRENCES, 0) / counts.sentences

        # A BPE merge saves a token wherever it applies, also on the way to a longer piece.
        for left, right in reversed(self.pool.candidates.merges):
            for parent in (left, right):
                if parent not in self.pool.old.scores:
                    rates[parent] += rates[left + right]
        return rates


def plan_guarded(task: TableTask, pools: Mapping[PairSide, PiecePool]) -> TablePlan:
    """Prune the candidates in rounds, because what a piece saves depends on which others stay."""
    table = task.table
    sides = {side: _SideCandidates(task, side, pool) for side, pool in pools.items()}
    rates = _mean([candidates.old_rates for candidates in sides.values()], len(sides))

    @cache
    def eviction_cost(piece: str) -> float:
        """The tokens that an old sentence gains when it has to do without this piece."""
        return rates[piece] * _extra_tokens(piece, table.ids)

    price = MARGIN  # tokens saved for each old sentence that is disturbed, at the last swap that was chosen
    with progress(desc="Pruning the new pieces", unit="round") as bar:
        while True:
            estimates = _estimate(task, sides.values(), rates)
            offered = [candidates.pool.candidates for candidates in sides.values()]
            unions = {side: candidates.pool.union() for side, candidates in sides.items()}
            remaining = {piece for pieces in offered for piece in pieces.scores if piece not in table.ids}

            worth = _worth(table, remaining, estimates, price)
            swaps = match(table, task.required, worth, all_merges(unions.values()))
            swaps = _until_poor_swap(swaps, task, estimates, eviction_cost)
            swaps = _within_limit(swaps, task, estimates)
            if len(swaps) > len(task.required):
                last = swaps[-1]
                price = max(MARGIN, worth[last.added] / max(rates[last.evicted], 1e-9))

            dropped = _candidates_to_drop(remaining, swaps, worth, offered)
            if not dropped:
                break
            for candidates in sides.values():
                candidates.drop(dropped)
            bar.update()

    plan = TablePlan.of_swaps(table, swaps, unions)
    plan.expected_unchanged = math.exp(-_running_changes(swaps, estimates)[-1])
    return plan


def _estimate(task: TableTask, sides: Collection[_SideCandidates], rates: _ByPiece) -> _Estimates:
    """Appraise every side, and average: savings over the new languages, and risks over the sides."""
    appraisals = [candidates.appraise() for candidates in sides]
    new_texts = [text for text in task.texts if text.is_new]
    return _Estimates(
        savings=_mean([appraisal.savings for appraisal in appraisals], max(len(new_texts), 1)),
        risks=_mean([appraisal.risks for appraisal in appraisals], len(sides)),
        old_rates=rates,
    )


def _worth(table: Table, candidates: Iterable[str], estimates: _Estimates, price: float) -> dict[str, float]:
    """What each piece saves in new text. Use in old text counts for an old piece, and against a candidate."""
    worth = {piece: estimates.savings[piece] + MARGIN * estimates.old_rates[piece] for piece in table.ids}
    for piece in candidates:
        worth[piece] = estimates.savings[piece] - price * estimates.risks[piece]
    return worth


def _until_poor_swap(
    swaps: list[Swap], task: TableTask, estimates: _Estimates, eviction_cost: Callable[[str], float]
) -> list[Swap]:
    """The swaps before the first one that is optional and misses the margin."""
    for index, swap in enumerate(swaps):
        is_optional = index >= len(task.required) and len(swap.added) > 1
        if is_optional and estimates.savings[swap.added] < MARGIN * eviction_cost(swap.evicted):
            return swaps[:index]
    return swaps


def _within_limit(swaps: list[Swap], task: TableTask, estimates: _Estimates) -> list[Swap]:
    """As many swaps as the user allows or, by default, as leave enough old sentences unchanged."""
    if task.max_swaps is not None:
        return swaps[: task.max_swaps]

    # Changes are taken to fall at random, so a sentence has none with the probability exp(-changes).
    max_changes = -math.log(MIN_UNCHANGED)
    after_each_swap = _running_changes(swaps, estimates)[1:]
    affordable = len([changes for changes in after_each_swap if changes <= max_changes])
    return swaps[: max(affordable, len(task.required))]


def _running_changes(swaps: Sequence[Swap], estimates: _Estimates) -> list[float]:
    """The expected number of changes in an old sentence, after no swap, after one, after two, and so on."""
    changes = (estimates.risks[swap.added] + estimates.old_rates[swap.evicted] for swap in swaps)
    return list(accumulate(changes, initial=0.0))


def _candidates_to_drop(
    remaining: set[str], swaps: Sequence[Swap], worth: Mapping[str, float], offered: Sequence[Pieces]
) -> set[str]:
    """The worst of the candidates that got no row, apart from those that BPE needs on the way to one that stays."""
    unchosen = remaining.difference(swap.added for swap in swaps)
    worst_first = sorted(unchosen, key=lambda piece: (worth[piece], piece))
    kept = remaining.difference(worst_first[: math.ceil(len(remaining) * DROPPED_PER_ROUND)])

    for pieces in offered:
        for left, right in reversed(pieces.merges):
            if left + right in kept:
                kept.update((left, right))
    return remaining - kept


def _extra_tokens(piece: str, vocabulary: Collection[str]) -> int:
    """How many more tokens it takes to do without a piece."""
    return len(min_cost(piece, vocabulary, split=True)) - 1


def _mean(figures: Iterable[Mapping[str, float]], count: int) -> _ByPiece:
    """Add up each piece's figures, divided by `count`."""
    mean = _ByPiece(float)
    for by_piece in figures:
        for piece, value in by_piece.items():
            mean[piece] += value / count
    return mean
