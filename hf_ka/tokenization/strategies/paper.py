"""The paper's rule, and the five strategies that the paper compares it with."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from hf_ka.tokenization.corpora import Purpose
from hf_ka.tokenization.request import Strategy
from hf_ka.tokenization.strategies.candidates import PiecePool, train_pieces
from hf_ka.tokenization.strategies.rates import probabilities
from hf_ka.tokenization.strategies.selection import all_merges, match, rank_by_counts
from hf_ka.tokenization.strategies.task import TableTask
from hf_ka.tokenization.vocabulary.counting import count_pieces
from hf_ka.tokenization.vocabulary.plan import Plan
from hf_ka.tokenization.vocabulary.segmenters import Pieces
from hf_ka.tokenization.vocabulary.tables import Side, Table

LAST_RESORT_PENALTY = 10  # how far below a retrained vocabulary's lowest score the leftover old pieces are put


def plan_by_counts(task: TableTask, pools: Mapping[Side, PiecePool], strategy: Strategy) -> Plan:
    """The entropy, frequency and unadapted strategies: count old and new pieces in the corpora, and keep the best."""
    unions = {side: pool.union() for side, pool in pools.items()}
    counts = _counts_by_language(task, unions)
    worth = rank_by_counts(counts.values(), _own_probabilities(task.table), by_entropy=strategy == Strategy.ENTROPY)
    swaps = match(task.table, task.required, worth, all_merges(unions.values()))

    limit = len(task.required) if strategy == Strategy.UNADAPTED else task.max_swaps
    return Plan.of_swaps(task.table, swaps[:limit], unions)


def plan_expansion(task: TableTask, pools: Mapping[Side, PiecePool]) -> Plan:
    """The expansion strategy: add the candidates, best score first, and evict nothing."""
    table = task.table
    scored = [(-score, piece) for pool in pools.values() for piece, score in pool.candidates.scores.items()]
    best_first = [piece for _, piece in sorted(scored) if piece not in table.ids]
    added = list(dict.fromkeys([*task.required, *best_first]))[: task.max_swaps]

    with_rows = {*table.ids, *added}
    pieces = {side: pool.union().only(with_rows) for side, pool in pools.items()}
    return Plan(added, evicted=[], pieces=pieces)


def plan_retrained(task: TableTask, strategy: Strategy, vocab_size: int | None) -> Plan:
    """The adapted and oracle strategies: train each segmenter afresh. Pieces that it had before keep their rows."""
    table = task.table
    trained = {}
    for side, segmenter in table.segmenters.items():
        texts = [text for text in task.texts_of(side) if strategy == Strategy.ORACLE or text.is_given_as(Purpose.NEW)]
        trained[side] = train_pieces(segmenter, texts, vocab_size or len(segmenter.pieces.scores), afresh=True)

    worth: dict[str, float] = {}
    for pieces in trained.values():
        for piece, score in pieces.scores.items():
            worth[piece] = max(worth.get(piece, 0), _worth_of_trained(piece, score))

    new_characters = [piece for piece in worth if len(piece) == 1 and piece not in table.ids]
    required = list(dict.fromkeys([*task.required, *new_characters]))
    swaps = match(table, required, _own_probabilities(table) | worth, all_merges(trained.values()))

    # Old pieces fill the rows that are left, with a score so low that they are a last resort.
    available = {}
    for side, segmenter in table.segmenters.items():
        last_resort = min(trained[side].scores.values(), default=0.0) - LAST_RESORT_PENALTY
        available[side] = trained[side] | Pieces(dict.fromkeys(segmenter.pieces.scores, last_resort))
    return Plan.of_swaps(table, swaps, available)


def _worth_of_trained(piece: str, score: float) -> float:
    """A worth that rises with the score and is above 1, so above the probability of any old piece."""
    if len(piece) == 1:
        return math.inf
    return 1 + 1 / (1 - min(score, 0))


def _own_probabilities(table: Table) -> dict[str, float]:
    """The probability that the old segmenters give each piece, added up over the segmenters."""
    totals = defaultdict[str, float](float)
    for segmenter in table.segmenters.values():
        for piece, probability in probabilities(segmenter).items():
            totals[piece] += probability
    return {piece: totals[piece] for piece in table.ids}


def _counts_by_language(task: TableTask, unions: Mapping[Side, Pieces]) -> dict[str, Counter[str]]:
    """Each language's counts of pieces. Old languages are cut as before, and new ones with old and new pieces."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for side, old_segmenter in task.table.segmenters.items():
        union = unions[side]
        union_segmenter = old_segmenter.with_pieces(union)

        # A piece that vocab.json never had is no candidate, unless this side gains a language.
        gains_language = union.scores != old_segmenter.pieces.scores
        eligible = union.scores if gains_language else task.table.ids

        for text in task.texts_of(side):
            segmenter = union_segmenter if text.is_new else old_segmenter
            found = count_pieces(segmenter, text.stream()).pieces
            counts[text.language].update({piece: count for piece, count in found.items() if piece in eligible})
    return counts
