"""A change to one table: the pieces that come and go, and the ids that all pieces have afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from hf_ka.models.directions import is_marian
from hf_ka.tokenization.vocabulary.segmenters import Pieces, Segmenter
from hf_ka.tokenization.vocabulary.tables import Side, Table, is_m2m100, sorted_by_id


class Swap(NamedTuple):
    """A new piece, and the old piece that makes room for it."""

    added: str
    evicted: str


@dataclass
class Plan:
    """What a strategy decides for one table."""

    added: list[str]
    evicted: list[str]
    pieces: dict[Side, Pieces]  # of each segmenter afterwards
    expected_unchanged: float | None = None  # the share of unseen old-language sentences that keep their ids

    @classmethod
    def of_swaps(cls, table: Table, swaps: Sequence[Swap], available: Mapping[Side, Pieces]) -> "Plan":
        """The plan that makes these swaps. Each segmenter gets those of its `available` pieces that have a row."""
        added = [swap.added for swap in swaps]
        evicted = [swap.evicted for swap in swaps]
        with_rows = {*table.ids, *added}.difference(evicted)
        return cls(added, evicted, {side: pieces.only(with_rows) for side, pieces in available.items()})


@dataclass(frozen=True)
class TableEdit:
    """A table, the plan for it, and its ids once the plan is carried out."""

    table: Table
    plan: Plan
    new_ids: dict[str, int]  # in the order of the ids

    def moved_ids(self) -> dict[int, int]:
        """From the old id of each kept piece to its new id, which is mostly the same."""
        return {index: self.new_ids[piece] for piece, index in self.table.ids.items() if piece in self.new_ids}

    @cached_property
    def new_segmenters(self) -> dict[Side, Segmenter]:
        """They cut text as the new tokenizer does."""
        return {side: old.with_pieces(self.plan.pieces[side]) for side, old in self.table.segmenters.items()}


def assign_ids(table: Table, plan: Plan, tokenizer: PreTrainedTokenizerBase) -> TableEdit:
    """Give the new pieces the ids of the evicted ones. Any more are put at the end of the ordinary pieces."""
    evicted = set(plan.evicted)
    freed_ids = sorted(table.ids[piece] for piece in evicted)
    ids = {piece: index for piece, index in table.ids.items() if piece not in evicted}
    ids.update(zip(plan.added, freed_ids, strict=False))

    extra_pieces = plan.added[len(freed_ids) :]
    first_extra_id = _first_extra_id(table, tokenizer)
    for piece, index in ids.items():
        if index >= first_extra_id:
            ids[piece] = index + len(extra_pieces)
    for index, piece in enumerate(extra_pieces, first_extra_id):
        ids[piece] = index

    return TableEdit(table, plan, sorted_by_id(ids))


def _first_extra_id(table: Table, tokenizer: PreTrainedTokenizerBase) -> int:
    """Where a table grows. The pieces from this id on move up."""
    if is_m2m100(tokenizer):
        return len(tokenizer.encoder)  # it numbers its languages from the end of vocab.json

    if is_marian(tokenizer) and not tokenizer.separate_vocabs:
        last_id = len(tokenizer.encoder) - 1
        if tokenizer.pad_token_id == last_id:
            return last_id  # CTranslate2 takes the last row for <pad>, so it must stay last
        return last_id + 1

    return max(table.ids.values()) + 1
