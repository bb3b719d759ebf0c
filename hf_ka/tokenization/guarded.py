"""Our strategy: refuse what would recut old text, and trade a piece only for one that saves clearly more."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate

from hf_ka.progress import progress
from hf_ka.tokenization.counting import count_pieces
from hf_ka.tokenization.guard import Guard
from hf_ka.tokenization.rates import old_rates, word_rates
from hf_ka.tokenization.respelling import min_cost
from hf_ka.tokenization.segmenters import Pieces
from hf_ka.tokenization.selection import match
from hf_ka.tokenization.texts import Text
from hf_ka.tokenization.vocabulary import Plan, Table

MARGIN = 2.0  # a newcomer must save this many tokens for each that its victim costs
UNCHANGED = 0.85  # without max_swaps, trading stops where fewer old sentences would keep their ids
SHRINK = 0.2  # share of the offers that a round drops


class _Side:
    """One segmenter's offers, as they are pruned."""

    def __init__(self, table: Table, name: str, base: Pieces, offer: Pieces, texts: Sequence[Text], unsampled: bool):
        self.segmenter = segmenter = table.segmenters[name]
        self.base, self.offer = base, offer
        self.new = [text for text in texts if text.is_new]
        old = [text for text in texts if not text.is_new]
        words = [word_rates(segmenter, text) for text in old]
        self.rates = old_rates(table, segmenter, old, words, 1.0 if unsampled or not old else 0.02)
        fresh = [piece for piece in offer.scores if len(piece) > 1 and piece not in base.scores]
        self.guard = Guard(
            segmenter, fresh, words, [word for prefix in table.prefixes for word in segmenter.words(prefix)]
        )

    def drop(self, pieces: Iterable[str]) -> None:
        """Withdraw these offers, and whatever BPE would merge from them."""
        gone = set(pieces)
        for left, right in self.offer.merges:
            if left in gone or right in gone:
                gone.add(left + right)
        scores = {piece: score for piece, score in self.offer.scores.items() if piece not in gone}
        self.offer = Pieces(scores, [(left, right) for left, right in self.offer.merges if left + right in scores])

    def appraise(self) -> tuple[dict[str, float], dict[str, float]]:
        """Apply the guard. Returns the tokens that each piece saves in new text, and each offer's use in old text."""
        if not self.new:
            return {}, {}
        while True:  # a word whose piece is refused may fall to another new one
            union = self.base | self.offer
            trial = self.segmenter.with_pieces(union)
            refused, risks = self.guard.inspect(trial)
            if not refused:
                break
            self.drop(refused)
        rates = defaultdict[str, float](float)
        for text in self.new:
            counts = count_pieces(trial, text.sampled())
            for piece, count in counts.pieces.items():
                # The pieces were fitted to this very text, so two occurrences are no evidence of a third.
                rates[piece] += max(count - 2, 0) / counts.sentences
        # A BPE merge saves a token wherever it applies, also on the way to a longer piece.
        for left, right in reversed(self.offer.merges):
            for parent in (left, right):
                rates[parent] += 0 if parent in self.base.scores else rates[left + right]
        return {piece: rate * _extra(piece, union.scores) for piece, rate in rates.items()}, risks


def _extra(piece: str, vocabulary: Collection[str]) -> int:
    """How many more tokens it takes to do without a piece."""
    return len(min_cost(piece, vocabulary, split=True)) - 1


def _mean(figures: Iterable[Mapping[str, float]], count: int) -> dict[str, float]:
    mean = defaultdict[str, float](float)
    for figure in figures:
        for piece, value in figure.items():
            mean[piece] += value / count
    return mean


def _with_ancestors(pieces: set[str], offers: Iterable[Pieces]) -> set[str]:
    needed = set(pieces)
    for offer in offers:
        for left, right in reversed(offer.merges):
            if left + right in needed:
                needed.update((left, right))
    return needed


def plan_guarded(
    table: Table,
    base: Mapping[str, Pieces],
    offers: Mapping[str, Pieces],
    texts: Sequence[Text],
    required: Sequence[str],
    limit: int | None,
    unsampled: Collection[str],
) -> Plan:
    """`base` is what each segmenter may keep, and `offers` holds its incremental vocabulary.

    The offers are pruned in rounds, because what a piece saves depends on which others stay.
    """
    sides = {
        name: _Side(table, name, base[name], offers[name], [t for t in texts if t.side == name], name in unsampled)
        for name in table.segmenters
    }
    rates = _mean((side.rates for side in sides.values()), len(sides))
    respelled = cache(lambda piece: rates[piece] * _extra(piece, table.ids))
    price = MARGIN  # tokens saved for each old sentence disturbed, at the last trade that was made
    with progress(desc="Pruning the new pieces", unit="round") as bar:
        while True:
            savings, risks = zip(*(side.appraise() for side in sides.values()), strict=True)
            saved, risk = _mean(savings, max(sum(text.is_new for text in texts), 1)), _mean(risks, len(sides))
            offered = {piece for side in sides.values() for piece in side.offer.scores}
            live = offered - table.ids.keys()
            worth = {piece: saved[piece] + MARGIN * rates[piece] for piece in table.ids}
            worth |= {piece: saved[piece] - price * risk[piece] for piece in live}
            unions = {name: side.base | side.offer for name, side in sides.items()}
            trades = match(table, required, worth, [merge for union in unions.values() for merge in union.merges])
            poor = (i for i, (new, old) in enumerate(trades) if len(new) > 1 and saved[new] < MARGIN * respelled(old))
            trades = trades[: next((i for i in poor if i >= len(required)), None)]
            harm = list(accumulate((risk[new] + rates[old] for new, old in trades), initial=0.0))
            affordable = sum(total <= -math.log(UNCHANGED) for total in harm) - 1
            trades = trades[: max(affordable, len(required)) if limit is None else limit]
            if len(trades) > len(required):
                price = max(MARGIN, worth[trades[-1][0]] / max(rates[trades[-1][1]], 1e-9))
            losers = sorted(live.difference(new for new, _ in trades), key=lambda piece: (worth[piece], piece))
            spared = live.difference(losers[: math.ceil(len(live) * SHRINK)])
            dropped = live - _with_ancestors(spared, (side.offer for side in sides.values()))
            if not dropped:
                break
            for side in sides.values():
                side.drop(dropped)
            bar.update()
    return replace(Plan.of_trades(table, trades, unions), expected_unchanged=math.exp(-harm[len(trades)]))
