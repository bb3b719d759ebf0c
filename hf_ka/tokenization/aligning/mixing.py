"""Start each new row from the rows of its counterparts, and keep it from taking their place in the old pairs.

To the output layer, the row of the new `▁chien` looks much like that of `▁Hund`. Held back, it is a mean of old rows,
whose logit never exceeds those of all its parts, so greedy search does not write it. Beam search would, so its bias is
lowered too or, where the layer has none, the row is drawn towards the mean of all rows.
"""

from collections.abc import Collection, Mapping
from enum import Enum, auto

import torch

from hf_ka.tokenization.aligning.pivoting import Counterpart, Counterparts
from hf_ka.tokenization.vocabulary.tables import Side

HALF_TRUST = 2  # a piece that occurred so often starts halfway between its spelling and its counterparts
BIAS_PENALTY = 4.0
SHRINKAGE = 0.7  # the part that is left of a row's distance from the mean of all rows


class Finish(Enum):
    """What is done to a weighted mean of old rows."""

    NONE = auto()
    SCALED = auto()  # to the mean length of its parts, which averaging has shortened
    LOWERED = auto()  # by the penalty; for a bias
    SHRUNK = auto()


def counterparts_in(by_role: Mapping[Side, Counterparts], roles: Collection[Side]) -> Counterparts:
    """For a tensor that serves these roles. A piece that has both gets a mixture, by how often it has each."""
    found: Counterparts = {}
    for role, counterparts in by_role.items():
        if role in roles:
            for piece, counterpart in counterparts.items():
                found[piece] = _mixture(found[piece], counterpart) if piece in found else counterpart
    return found


def _mixture(one: Counterpart, other: Counterpart) -> Counterpart:
    occurrences = one.occurrences + other.occurrences
    weights: dict[str, float] = {}
    for part in (one, other):
        for piece, weight in part.weights.items():
            weights[piece] = weights.get(piece, 0.0) + weight * part.occurrences / occurrences
    return Counterpart(weights, occurrences)


def mix_in(rows: torch.Tensor, ids: Mapping[str, int], counterparts: Counterparts, finish: Finish) -> None:
    """Move the new pieces' rows, which hold the means of their spellings, towards their counterparts."""
    if not counterparts:
        return
    exact_rows = rows.float().cpu()
    new_ids = [ids[piece] for piece in counterparts]

    aligned = _weighted_means(exact_rows, ids, counterparts.values())
    if finish == Finish.SCALED:
        lengths = _weighted_means(exact_rows.norm(dim=1, keepdim=True), ids, counterparts.values())
        aligned = torch.nn.functional.normalize(aligned, dim=1) * lengths

    occurrences = torch.tensor([[counterpart.occurrences] for counterpart in counterparts.values()])
    mixed = torch.lerp(exact_rows[new_ids], aligned, occurrences / (occurrences + HALF_TRUST))

    if finish == Finish.LOWERED:
        mixed -= BIAS_PENALTY
    elif finish == Finish.SHRUNK:
        used_ids = [index for index in ids.values() if index < len(rows)]
        mixed = torch.lerp(exact_rows[used_ids].mean(0), mixed, SHRINKAGE)
    rows[new_ids] = mixed.to(rows)


def _weighted_means(rows: torch.Tensor, ids: Mapping[str, int], counterparts: Collection[Counterpart]) -> torch.Tensor:
    old_ids: list[int] = []
    weights: list[float] = []
    starts = []
    for counterpart in counterparts:
        starts.append(len(old_ids))
        old_ids += [ids[piece] for piece in counterpart.weights]
        weights += counterpart.weights.values()

    return torch.nn.functional.embedding_bag(
        torch.tensor(old_ids),
        rows.contiguous(),
        torch.tensor(starts),
        mode="sum",
        per_sample_weights=torch.tensor(weights),
    )
