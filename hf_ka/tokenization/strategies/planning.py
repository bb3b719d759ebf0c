"""Share the user's limit among the tables, and plan each table with the chosen strategy."""

from collections.abc import Sequence

from hf_ka.errors import HfKaError
from hf_ka.terminal import get_logger
from hf_ka.tokenization.request import SelectionSettings, Strategy
from hf_ka.tokenization.strategies.candidates import PiecePool, piece_pool
from hf_ka.tokenization.strategies.guarded import plan_guarded
from hf_ka.tokenization.strategies.paper import plan_by_counts, plan_expansion, plan_retrained
from hf_ka.tokenization.strategies.task import TableTask, Unsampled
from hf_ka.tokenization.texts import LanguageText
from hf_ka.tokenization.vocabulary.plan import Plan
from hf_ka.tokenization.vocabulary.tables import SOURCE_TABLE, Side, Table

logger = get_logger(__name__)


def plan_tables(
    tables: Sequence[Table],
    texts: Sequence[LanguageText],
    new_markers: Sequence[str],
    unsampled: Unsampled,
    settings: SelectionSettings,
) -> list[Plan]:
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


def _plan_table(task: TableTask, strategy: Strategy, new_vocab_size: int | None) -> Plan:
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


def _pool_of(task: TableTask, side: Side, strategy: Strategy, new_vocab_size: int | None) -> PiecePool:
    texts = [] if strategy == Strategy.UNADAPTED else task.texts_of(side)
    return piece_pool(task.table, side, texts, new_vocab_size)
