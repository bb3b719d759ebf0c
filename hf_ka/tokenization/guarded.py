"""Our strategy: refuse what would recut old text, and trade a piece only for one that saves clearly more."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate

from hf_ka.progress import progress
from hf_ka.tokenization.counting import count_pieces
from hf_ka.tokenization.respelling import min_cost
from hf_ka.tokenization.segmenters import Pieces, Segmenter
from hf_ka.tokenization.selection import match
from hf_ka.tokenization.texts import Text
from hf_ka.tokenization.usage import TYPICAL_LENGTH, old_rates, probabilities, vocabulary_of
from hf_ka.tokenization.vocabulary import Plan, Table

MARGIN = 4.0  # a newcomer must save this many tokens for each that its victim costs
UNCHANGED = 0.87  # without max_swaps, trading stops where fewer old sentences would keep their ids
SHRINK = 0.7  # share of the offers that survives a round


def occurring(pieces: Collection[str], words: Iterable[str]) -> set[str]:
    """The pieces that are part of some word."""
    beginnings = {piece[:end] for piece in pieces for end in range(1, len(piece) + 1)}
    found = set()
    for word in words:
        for start in range(len(word)):
            end = start + 1
            while end <= len(word) and word[start:end] in beginnings:
                found.add(word[start:end])
                end += 1
    return found.intersection(pieces)


def _without(offer: Pieces, refused: Iterable[str]) -> Pieces:
    """Drop these pieces, and whatever BPE would merge from them."""
    gone = set(refused)
    for left, right in offer.merges:
        if left in gone or right in gone:
            gone.add(left + right)
    scores = {piece: score for piece, score in offer.scores.items() if piece not in gone}
    return Pieces(scores, [(left, right) for left, right in offer.merges if left + right in scores])


def _savings(segmenter: Segmenter, pieces: Pieces, texts: Sequence[Text]) -> dict[str, float]:
    """Tokens that each piece saves in a sentence, against its respelling, summed over the new languages."""
    trial, rates = segmenter.with_pieces(pieces), Counter[str]()
    for text in texts:
        counts = count_pieces(trial, text.sampled())
        # The pieces were fitted to this very text, so one occurrence is no evidence of another.
        rates.update({piece: (count - 1) / counts.sentences for piece, count in counts.pieces.items()})
    return {piece: rate * (len(min_cost(piece, pieces.scores, split=True)) - 1) for piece, rate in rates.items()}


def _risks(segmenter: Segmenter, pieces: Iterable[str]) -> dict[str, float]:
    """How often an old sentence holds each new piece, going by the probability of its old spelling."""
    known = probabilities(segmenter)
    return {p: TYPICAL_LENGTH * math.prod(known.get(part, 0.0) for part in min_cost(p, known)) for p in pieces}


def plan_guarded(
    table: Table,
    base: Mapping[str, Pieces],
    offered: Mapping[str, Pieces],
    texts: Sequence[Text],
    required: Sequence[str],
    limit: int | None,
    unsampled: Collection[str],
) -> Plan:
    """`base` is what each segmenter may keep, and `offered` its incremental vocabulary.

    The offers are pruned in rounds, because what a piece saves depends on which others stay.
    """
    offers, disturbs, cost = dict(offered), Counter[str](), Counter[str]()
    for side, segmenter in table.segmenters.items():
        old = [text for text in texts if text.side == side and not text.is_new]
        words = [vocabulary_of(segmenter, text) for text in old]
        fresh = [piece for piece in offers[side].scores if len(piece) > 1 and piece not in base[side].scores]
        offers[side] = _without(offers[side], occurring(fresh, set().union(*words)))
        rates = old_rates(segmenter, old, words, 1.0 if side in unsampled or not old else 0.02)
        for piece, rate in rates.items():
            disturbs[piece] += rate / len(table.segmenters)
        for piece, risk in _risks(segmenter, fresh).items():
            disturbs[piece] += 0 if piece in table.ids else risk / len(table.segmenters)
    for piece in table.ids:
        cost[piece] = disturbs[piece] * (len(min_cost(piece, table.ids, split=True)) - 1)
    languages = max(sum(text.is_new for text in texts), 1)
    with progress(desc="Pruning the new pieces", unit="round") as bar:
        while True:
            unions = {side: base[side] | offers[side] for side in offers}
            saved = Counter[str]()
            for side, segmenter in table.segmenters.items():
                if new := [text for text in texts if text.side == side and text.is_new]:
                    saved.update(_savings(segmenter, unions[side], new))
            live = {piece for offer in offers.values() for piece in offer.scores if piece not in table.ids}
            worth = {piece: saved[piece] / languages / MARGIN + cost[piece] for piece in table.ids}
            worth |= {piece: saved[piece] / languages / MARGIN - disturbs[piece] for piece in live}
            trades = match(table, required, worth, [merge for union in unions.values() for merge in union.merges])
            harm = list(accumulate((disturbs[new] + disturbs[old] for new, old in trades), initial=0.0))
            affordable = sum(total <= -math.log(UNCHANGED) for total in harm) - 1
            trades = trades[: max(affordable, len(required)) if limit is None else limit]
            losers = sorted(live.difference(new for new, _ in trades), key=lambda piece: (worth[piece], piece))
            if len(losers) <= len(live) // 50:
                break
            parents = _ancestors(offers.values(), live.difference(losers[: math.ceil(len(live) * (1 - SHRINK))]))
            if parents >= live:
                break
            offers = {side: _without(offer, live - parents) for side, offer in offers.items()}
            bar.update()
    added, evicted = [new for new, _ in trades], [old for _, old in trades]
    kept = {*table.ids, *added}.difference(evicted)
    return Plan(added, evicted, {side: unions[side].only(kept) for side in unions}, math.exp(-harm[len(trades)]))


def _ancestors(offers: Iterable[Pieces], pieces: set[str]) -> set[str]:
    """These pieces, and all that BPE needs to reach them."""
    needed = set(pieces)
    for offer in offers:
        for left, right in reversed(offer.merges):
            if left + right in needed:
                needed.update((left, right))
    return needed
