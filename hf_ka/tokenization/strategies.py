"""The strategies: ours, the paper's rule, and the five that the paper compares it with."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from hf_ka.errors import HfKaError
from hf_ka.tokenization.counting import count_pieces
from hf_ka.tokenization.guarded import plan_guarded
from hf_ka.tokenization.proposals import characters, train_pieces
from hf_ka.tokenization.rates import probabilities
from hf_ka.tokenization.segmenters import Pieces
from hf_ka.tokenization.selection import match, rank_by_counts
from hf_ka.tokenization.texts import Text
from hf_ka.tokenization.vocabulary import Plan, Table

STRATEGIES = ("guarded", "entropy", "frequency", "adapted", "unadapted", "expansion", "oracle")
PIECES_A_LANGUAGE = 4_000


def required_pieces(table: Table, texts: Sequence[Text], tags: Sequence[str], strategy: str) -> list[str]:
    """The tags and characters that need a row."""
    found = set().union(*(text.characters for text in texts if strategy != "unadapted"))
    return [piece for piece in [*tags, *sorted(found)] if piece not in table.ids]


def make_plan(
    table: Table,
    texts: Sequence[Text],
    required: Sequence[str],
    strategy: str,
    limit: int | None,
    size: int | None,
    unsampled: Collection[str],
) -> Plan:
    """Decide one table. `unsampled` names the sides that have old languages for which no text was given."""
    if strategy in ("adapted", "oracle"):
        return _rebuild(table, [text for text in texts if strategy == "oracle" or text.in_new_pair], required, size)
    base, offers = {}, {}
    for side, segmenter in table.segmenters.items():
        new = [text for text in texts if text.side == side and text.is_new and strategy != "unadapted"]
        if size is not None and size < (needed := len(characters(segmenter, new).scores)):
            raise HfKaError(f"new_vocab_size is {size:,}, and the new text has {needed:,} characters. Raise it.")
        usual = min(len(segmenter.names), PIECES_A_LANGUAGE * len(new))
        offers[side] = train_pieces(segmenter, new, size or usual)
        # Published Marian models have pieces that vocab.json lacks. New text must not fall into them.
        base[side] = segmenter.pieces.only(table.ids) if new else segmenter.pieces
    if strategy == "guarded":
        plan = plan_guarded(table, base, offers, texts, required, limit, unsampled)
    elif strategy == "expansion":
        plan = _expand(table, base, offers, required, limit)
    else:
        plan = _by_counts(table, {side: base[side] | offers[side] for side in base}, texts, required, strategy, limit)
    gone = set(plan.evicted)
    for side in base:
        if not offers[side].scores:
            plan.pieces[side] = base[side].only(base[side].scores.keys() - gone)
    return plan


def _expand(
    table: Table, base: Mapping[str, Pieces], offers: Mapping[str, Pieces], required: Sequence[str], limit: int | None
) -> Plan:
    best_first = sorted((-score, piece) for offer in offers.values() for piece, score in offer.scores.items())
    added = list(dict.fromkeys([*required, *(piece for _, piece in best_first if piece not in table.ids)]))[:limit]
    kept = {*table.ids, *added}
    return Plan(added, [], {side: (base[side] | offers[side]).only(kept) for side in base})


def _own_probabilities(table: Table) -> dict[str, float]:
    total = Counter[str]()
    for segmenter in table.segmenters.values():
        total.update(probabilities(segmenter))
    return {piece: total[piece] for piece in table.ids}


def _by_counts(
    table: Table,
    unions: Mapping[str, Pieces],
    texts: Sequence[Text],
    required: Sequence[str],
    strategy: str,
    limit: int | None,
) -> Plan:
    languages: dict[str, Counter[str]] = defaultdict(Counter)
    for side, segmenter in table.segmenters.items():
        united = segmenter.with_pieces(unions[side])
        # A piece that vocab.json never had is no newcomer, unless this side gains a language.
        known = unions[side].scores if unions[side].scores != segmenter.pieces.scores else table.ids
        for text in texts:
            if text.side == side:
                counts = count_pieces(united if text.is_new else segmenter, text.stream())
                languages[text.language].update({p: n for p, n in counts.pieces.items() if p in known})
    worth = rank_by_counts(languages.values(), _own_probabilities(table), by_entropy=strategy == "entropy")
    trades = match(table, required, worth, [merge for union in unions.values() for merge in union.merges])
    return Plan.of_trades(table, trades[: len(required) if strategy == "unadapted" else limit], unions)


def _rebuild(table: Table, texts: Sequence[Text], required: Sequence[str], size: int | None) -> Plan:
    """Replace each segmenter with one trained afresh. Pieces that both have keep their rows."""
    trained, worth = {}, dict[str, float]()
    for side, segmenter in table.segmenters.items():
        own = [text for text in texts if text.side == side]
        trained[side] = train_pieces(segmenter, own, size or len(segmenter.pieces.scores), afresh=True)
        for piece, score in trained[side].scores.items():
            worth[piece] = max(worth.get(piece, 0), math.inf if len(piece) == 1 else 1 + 1 / (1 - min(score, 0)))
    needed = list(dict.fromkeys([*required, *(piece for piece in worth if len(piece) == 1 and piece not in table.ids)]))
    merges = [merge for pieces in trained.values() for merge in pieces.merges]
    trades = match(table, needed, _own_probabilities(table) | worth, merges)
    pieces = {}
    for side, segmenter in table.segmenters.items():
        # Old pieces fill the rows that are left, with a score so low that they are a last resort.
        lowest = min(trained[side].scores.values(), default=0.0) - 10
        pieces[side] = trained[side] | Pieces(dict.fromkeys(segmenter.pieces.scores, lowest))
    return Plan.of_trades(table, trades, pieces)
