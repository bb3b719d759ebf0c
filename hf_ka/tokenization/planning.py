"""Decide which pieces come and go: share the user's limit among the tables, and plan each with the chosen strategy."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from hf_ka.errors import HfKaError
from hf_ka.terminal import get_logger
from hf_ka.tokenization.candidates import PiecePool, piece_pool, train_pieces
from hf_ka.tokenization.guarded import plan_guarded
from hf_ka.tokenization.rates import probabilities
from hf_ka.tokenization.request import SelectionSettings, Strategy
from hf_ka.tokenization.segmenters import Pieces, count_pieces
from hf_ka.tokenization.selection import TableTask, all_merges, match, rank_by_counts
from hf_ka.tokenization.survey import Unsampled
from hf_ka.tokenization.tables import SOURCE_TABLE, PairSide, Table, TablePlan
from hf_ka.tokenization.texts import LanguageText, Purpose

logger = get_logger(__name__)


def plan_tables(
    tables: Sequence[Table],
    texts: Sequence[LanguageText],
    new_markers: Sequence[str],
    unsampled: Unsampled,
    settings: SelectionSettings,
) -> list[TablePlan]:
    """A plan for each table. `new_markers` are the language tags or codes that need a row in the source table."""
    texts_by_table, required_by_table = [], []
    for table in tables:
        own_texts = [text for text in texts if text.side in table.segmenters]
        own_markers = new_markers if table is tables[SOURCE_TABLE] else []
        texts_by_table.append(own_texts)
        required_by_table.append(_required_pieces(table, own_texts, own_markers, settings.strategy))
    limits = _share_limit(settings.max_swaps, texts_by_table, required_by_table)

    logger.info("Choosing pieces for %s", ", ".join(_new_languages(texts)) or "the languages that the model has")
    plans = []
    for table, own_texts, required, limit in zip(tables, texts_by_table, required_by_table, limits, strict=True):
        task = TableTask(table, own_texts, required, limit, unsampled)
        plans.append(_plan_table(task, settings.strategy, settings.new_vocab_size))
    return plans


def _new_languages(texts: Sequence[LanguageText]) -> list[str]:
    return [text.language for text in texts if text.is_new]


def _required_pieces(
    table: Table, texts: Sequence[LanguageText], markers: Sequence[str], strategy: Strategy
) -> list[str]:
    """The markers and characters that need a row and have none."""
    needed = list(markers)
    if strategy != Strategy.UNADAPTED:
        needed += sorted({character for text in texts for character in text.characters})
    return [piece for piece in needed if piece not in table.ids]


def _share_limit(
    max_swaps: int | None,
    texts_by_table: Sequence[Sequence[LanguageText]],
    required_by_table: Sequence[Sequence[str]],
) -> Sequence[int | None]:
    """Each table's limit: its required pieces, and a share of what is left by its number of new languages."""
    if max_swaps is None:
        return [None] * len(texts_by_table)

    needed = sum(map(len, required_by_table))
    if max_swaps < needed:
        raise HfKaError(
            f"max_swaps is {max_swaps:,}, and the new languages need {needed:,} rows for their characters and tags "
            f"alone. Raise it to {needed:,} or more."
        )

    spare = max_swaps - needed
    language_counts = [len(_new_languages(texts)) for texts in texts_by_table]
    all_languages = max(sum(language_counts), 1)
    return [
        len(required) + spare * languages // all_languages
        for required, languages in zip(required_by_table, language_counts, strict=True)
    ]


def _plan_table(task: TableTask, strategy: Strategy, new_vocab_size: int | None) -> TablePlan:
    if strategy.replaces_vocabulary:
        return plan_retrained(task, strategy, new_vocab_size)

    pools = {side: _pool_of(task, side, strategy, new_vocab_size) for side in task.table.segmenters}
    if strategy == Strategy.GUARDED:
        plan = plan_guarded(task, pools)
    elif strategy == Strategy.EXPANSION:
        plan = plan_expansion(task, pools)
    else:
        plan = plan_by_counts(task, pools, strategy)

    # A segmenter that gains nothing loses only what is evicted, and keeps even its pieces that have no row.
    for side, pool in pools.items():
        if not pool.candidates.scores:
            plan.pieces[side] = pool.old.only(pool.old.scores.keys() - set(plan.evicted))
    return plan


def _pool_of(task: TableTask, side: PairSide, strategy: Strategy, new_vocab_size: int | None) -> PiecePool:
    texts = [] if strategy == Strategy.UNADAPTED else task.texts_of(side)
    return piece_pool(task.table, side, texts, new_vocab_size)


# ----------------------------------------------------------------------------------------------------------------------
# The paper's rule, and the five strategies that the paper compares it with. Our own is in `guarded.py`.

LAST_RESORT_PENALTY = 10  # how far below a retrained vocabulary's lowest score the leftover old pieces are put


def plan_by_counts(task: TableTask, pools: Mapping[PairSide, PiecePool], strategy: Strategy) -> TablePlan:
    """The entropy, frequency and unadapted strategies: count old and new pieces in the corpora, and keep the best."""
    unions = {side: pool.union() for side, pool in pools.items()}
    counts = _counts_by_language(task, unions)
    worth = rank_by_counts(counts.values(), _own_probabilities(task.table), by_entropy=strategy == Strategy.ENTROPY)
    swaps = match(task.table, task.required, worth, all_merges(unions.values()))

    limit = len(task.required) if strategy == Strategy.UNADAPTED else task.max_swaps
    return TablePlan.of_swaps(task.table, swaps[:limit], unions)


def plan_expansion(task: TableTask, pools: Mapping[PairSide, PiecePool]) -> TablePlan:
    """The expansion strategy: add the candidates, best score first, and evict nothing."""
    table = task.table
    scored = [(-score, piece) for pool in pools.values() for piece, score in pool.candidates.scores.items()]
    best_first = [piece for _, piece in sorted(scored) if piece not in table.ids]
    added = list(dict.fromkeys([*task.required, *best_first]))[: task.max_swaps]

    with_rows = {*table.ids, *added}
    pieces = {side: pool.union().only(with_rows) for side, pool in pools.items()}
    return TablePlan(added, evicted=[], pieces=pieces)


def plan_retrained(task: TableTask, strategy: Strategy, vocab_size: int | None) -> TablePlan:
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
    return TablePlan.of_swaps(table, swaps, available)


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


def _counts_by_language(task: TableTask, unions: Mapping[PairSide, Pieces]) -> dict[str, Counter[str]]:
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
