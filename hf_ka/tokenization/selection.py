"""What all strategies share: their task, and cutting the union of two vocabularies back to the old one's size."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from hf_ka.errors import HfKaError
from hf_ka.tokenization.segmenters import Merge, Pieces
from hf_ka.tokenization.survey import Unsampled
from hf_ka.tokenization.tables import PairSide, Swap, Table
from hf_ka.tokenization.texts import LanguageText


@dataclass(frozen=True)
class TableTask:
    """One table, the text that its segmenters cut, and the bounds on the plan for it."""

    table: Table
    texts: Sequence[LanguageText]
    required: Sequence[str]  # the tags and characters that must get a row
    max_swaps: int | None  # this table's part of the user's limit, the required pieces included
    unsampled: Unsampled

    def texts_of(self, side: PairSide) -> list[LanguageText]:
        return [text for text in self.texts if text.side == side]


def entropy_scores(languages: Iterable[Mapping[str, int]]) -> dict[str, float]:
    """Eq. 4 for each piece that occurs: the entropy of the languages' shares of it, over its length."""
    counts_by_piece = defaultdict(list)
    for language in languages:
        for piece, count in language.items():
            counts_by_piece[piece].append(count)

    scores = {}
    for piece, counts in counts_by_piece.items():
        total = sum(counts)
        entropy = sum(count / total * math.log(total / count) for count in counts)
        scores[piece] = entropy / len(piece)
    return scores


def rank_by_counts(
    languages: Collection[Mapping[str, int]], fallback: Mapping[str, float], *, by_entropy: bool
) -> dict[str, float]:
    """Each piece's worth as a rank, under the paper's rule or by frequency. The highest is kept first.

    `languages` holds each language's counts. Old pieces that never occur rank lowest, by their `fallback` value.
    """
    totals = Counter[str]()
    for language in languages:
        totals.update(language)

    unseen = sorted(fallback.keys() - totals.keys(), key=lambda piece: (fallback[piece], piece))
    if by_entropy:
        # A piece with a score of 0 belongs to one language alone, and the paper keeps those before all others.
        scores = {piece: math.inf if score == 0 else score for piece, score in entropy_scores(languages).items()}
        seen = sorted(totals, key=lambda piece: (scores[piece], totals[piece], piece))
    else:
        seen = sorted(totals, key=lambda piece: (totals[piece], piece))

    return {piece: float(rank) for rank, piece in enumerate(unseen + seen, 1)}


def all_merges(vocabularies: Iterable[Pieces]) -> list[Merge]:
    return [merge for pieces in vocabularies for merge in pieces.merges]


def match(table: Table, required: Sequence[str], worth: Mapping[str, float], merges: Iterable[Merge]) -> list[Swap]:
    """Pair the best new pieces with the worst old ones, for as long as the new piece is worth more.

    The `required` pieces come first, and then the best swaps. Pinned pieces, those of languages added earlier and
    single characters are never evicted.
    The list can be cut anywhere and still gives a sound vocabulary, in which every BPE piece has its parents.
    """
    old_characters = [piece for piece in table.ids if len(piece) == 1]
    value = dict.fromkeys(table.ids, 0.0)
    value.update(worth)
    value.update(dict.fromkeys([*table.pinned, *table.in_use, *required, *old_characters], math.inf))
    _raise_parents(value, merges)

    best_first = sorted(value, key=lambda piece: (-value[piece], len(piece), piece))
    addable = [piece for piece in best_first if piece not in table.ids]
    evictable = [piece for piece in reversed(best_first) if piece in table.ids and value[piece] < math.inf]
    if len(evictable) < len(required):
        raise HfKaError(
            f"The new languages need {len(required):,} rows for their characters and tags, and only {len(evictable):,} "
            "pieces can be evicted. Add fewer languages, or let the vocabulary grow with the expansion strategy."
        )

    return [Swap(new, old) for new, old in zip(addable, evictable, strict=False) if value[new] > value[old]]


def _raise_parents(value: dict[str, float], merges: Iterable[Merge]) -> None:
    """Make each BPE piece worth at least as much as anything that is merged from it.

    Then only leaves are evicted, and parents are added before their children.
    """
    longest_first = sorted(merges, key=lambda merge: -len(merge[0]) - len(merge[1]))
    for left, right in longest_first:
        child_value = value.get(left + right)
        if child_value is None:
            continue
        for parent in (left, right):
            value[parent] = max(value.get(parent, child_value), child_value)
