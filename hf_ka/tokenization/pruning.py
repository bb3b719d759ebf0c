"""Drop the pieces that some languages do not need.

A piece stays if the text uses it, or if more text of its kind is likely to. Every character stays too, so whatever
could be spelled still can, if in more pieces.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.tokenization.rows import attach_embeddings, check_rows, without_dropped_rows
from hf_ka.tokenization.segmenters import Merge, Pieces, Segmenter, count_pieces
from hf_ka.tokenization.tables import PairSide, Table, TableEdit, TablePlan, ids_in_settings, read_tables
from hf_ka.tokenization.writing import write_tokenizer

_MISSED_TOKENS = 0.007  # the share of the tokens of further text whose pieces may be dropped
_MISSED_RARE_PIECES = 0.05  # at least: the last few, such as foreign names, are scattered over the whole vocabulary
_RIDGE = 1.0  # beside the mean variance of the embeddings
_BLOCK_SENTENCES = 1000


class Sample(NamedTuple):
    """Text in one language that the model must go on reading or writing."""

    side: PairSide
    sentences: Iterable[str]
    stands_for_more: bool = True  # false for a prefix or a glossary, which is all there is of its kind


def prune_vocabulary(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, samples: Sequence[Sample]
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Copies of both. The samples are cut into the same pieces as before, and those keep their rows."""
    tables = read_tables(model, tokenizer)
    check_rows(model, tables)
    attach_embeddings(model, tables)

    # With two tables, one number in the settings stands for a row of each. So those rows go first in both.
    first_ids = ids_in_settings(model) if len(tables) == 2 else set()
    edits = [_keeping(table, _needed(table, samples), first_ids) for table in tables]
    return without_dropped_rows(model, edits), write_tokenizer(tokenizer, edits, new_markers=[])


def _needed(table: Table, samples: Sequence[Sample]) -> set[str]:
    # A character that has no piece of its own can be spelled only within a longer one.
    needed = {piece for piece in table.ids if len(piece) == 1 or not set(piece) <= table.ids.keys()}
    needed |= table.pinned

    for side, segmenter in table.segmenters.items():
        for sample in samples:
            if side.covers(sample.side):
                counts = count_pieces(segmenter, _distinct_in_blocks(sample.sentences)).pieces
                needed.update(counts)
                if sample.stands_for_more:
                    needed.update(_likely_next(table, segmenter, Counter(counts)))

    for segmenter in table.segmenters.values():
        merges = set(segmenter.pieces.merges)
        if merges:
            needed.update([part for piece in needed for part in _merged_on_the_way(piece, segmenter.pieces, merges)])
    return needed


def _distinct_in_blocks(sentences: Iterable[str]) -> Iterator[list[str]]:
    """A repeated sentence would hide how rare its pieces are."""
    seen: set[int] = set()
    remaining = iter(sentences)
    while block := list(islice(remaining, _BLOCK_SENTENCES)):
        yield [sentence for sentence in dict.fromkeys(block) if hash(sentence) not in seen]
        seen.update(map(hash, block))


def _likely_next(table: Table, segmenter: Segmenter, counts: Counter[str]) -> list[str]:
    """The pieces that more text of this kind would use. The less text there is, the more they are.

    Pieces are ranked by how like the repeated ones their embeddings are. Those that occur just once stand for the
    unseen ones (Good 1953), and so tell how far down that ranking further text would reach.
    """
    assert table.embeddings is not None
    pieces = [piece for piece in segmenter.pieces.scores if piece in table.ids and piece not in table.pinned]
    occurrences = torch.tensor([counts[piece] for piece in pieces])
    if not (occurrences > 1).any():
        return pieces
    likeness = _likeness(table.embeddings[[table.ids[piece] for piece in pieces]].float().cpu(), occurrences > 1)

    of_rare_pieces = likeness[occurrences == 1].sort().values
    missed = int(max(_MISSED_TOKENS * counts.total(), _MISSED_RARE_PIECES * len(of_rare_pieces)))
    if missed >= len(of_rare_pieces):
        return []
    return [pieces[place] for place in (likeness >= of_rare_pieces[missed]).nonzero()[:, 0].tolist()]


def _likeness(rows: torch.Tensor, is_example: torch.Tensor) -> torch.Tensor:
    """How like the examples each row is, by ridge regression."""
    rows = rows - rows.mean(0)
    gram = rows.T @ rows
    gram += _RIDGE * gram.diagonal().mean() * torch.eye(len(gram))
    return rows @ torch.linalg.solve(gram, rows[is_example].sum(0))


def _merged_on_the_way(piece: str, pieces: Pieces, merges: Collection[Merge]) -> Iterator[str]:
    """BPE reaches a piece only through these shorter ones."""
    parts = list(piece)
    while True:
        places = [place for place, pair in enumerate(pairwise(parts)) if pair in merges]
        if not places:
            return
        best = max(places, key=lambda place: pieces.scores.get(parts[place] + parts[place + 1], -torch.inf))
        parts[best : best + 2] = [parts[best] + parts[best + 1]]
        yield parts[best]


def _keeping(table: Table, needed: set[str], first_ids: Collection[int]) -> TableEdit:
    kept = sorted((piece for piece in table.ids if piece in needed), key=lambda one: table.ids[one] not in first_ids)
    dropped = [piece for piece in table.ids if piece not in needed]
    pieces = {side: segmenter.pieces.only(needed) for side, segmenter in table.segmenters.items()}
    return TableEdit(table, TablePlan([], dropped, pieces), {piece: index for index, piece in enumerate(kept)})
