"""Score pieces, and cut the union of two vocabularies back to the size of the old one."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from hf_ka.errors import HfKaError
from hf_ka.tokenization.vocabulary import Table


def entropy_scores(languages: Iterable[Mapping[str, int]]) -> dict[str, float]:
    """Eq. 4 for each piece that occurs: the entropy of the languages' shares of it, over its length."""
    counts = defaultdict(list)
    for language in languages:
        for piece, count in language.items():
            counts[piece].append(count)
    scores = {}
    for piece, found in counts.items():
        total = sum(found)
        scores[piece] = sum(count / total * math.log(total / count) for count in found) / len(piece)
    return scores


def rank_by_counts(
    languages: Collection[Mapping[str, int]], unseen: Mapping[str, float], *, by_entropy: bool
) -> dict[str, float]:
    """Worth under the paper's rule or by frequency. Old pieces that never occur come last, by their `unseen` value."""
    totals = Counter[str]()
    for language in languages:
        totals.update(language)
    order = sorted(unseen.keys() - totals.keys(), key=lambda piece: (unseen[piece], piece))
    scores = entropy_scores(languages) if by_entropy else dict.fromkeys(totals, 0.0)
    order += sorted(totals, key=lambda piece: (scores[piece] or math.inf, totals[piece], piece))
    return {piece: float(rank) for rank, piece in enumerate(order, 1)}


def match(
    table: Table, required: Sequence[str], worth: Mapping[str, float], merges: Iterable[tuple[str, str]]
) -> list[tuple[str, str]]:
    """(newcomer, victim), best trade first, for as long as the newcomer is worth more. `required` pieces lead.

    Pinned pieces and single characters stay. Every prefix of the list is a sound vocabulary: a BPE piece counts for as
    much as anything merged from it, so only leaves are evicted, and parents arrive before their children.
    """
    value = dict.fromkeys(table.ids, 0.0) | dict(worth)
    value |= dict.fromkeys([*table.pinned, *required, *(piece for piece in table.ids if len(piece) == 1)], math.inf)
    for left, right in sorted(merges, key=lambda merge: -len(merge[0]) - len(merge[1])):
        if (child := value.get(left + right)) is not None:
            for parent in (left, right):
                value[parent] = max(value.get(parent, child), child)
    order = sorted(value, key=lambda piece: (-value[piece], len(piece), piece))
    victims = [piece for piece in reversed(order) if piece in table.ids and value[piece] < math.inf]
    if len(victims) < len(required):
        raise HfKaError(
            f"The new languages need {len(required):,} rows for their characters and tags, and only {len(victims):,} "
            "pieces can be evicted. Add fewer languages, or let the vocabulary grow with the expansion strategy."
        )
    newcomers = (piece for piece in order if piece not in table.ids)
    return [(new, old) for new, old in zip(newcomers, victims, strict=False) if value[new] > value[old]]
