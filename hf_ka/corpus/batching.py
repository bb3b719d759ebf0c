"""Batches by token budget or by count, with temperature sampling over language pairs."""

import math
from collections.abc import Iterator, Mapping

import numpy as np


def default_budget(target_tokens: int) -> int:
    """Tokens in a batch: about a hundred updates an epoch, within what is efficient and what fits a small GPU."""
    tokens_per_update = max(target_tokens, 1) / 100
    power_of_two = 2 ** round(np.log2(tokens_per_update))
    return int(np.clip(power_of_two, 256, 4096))


def cut_by_budget(costs: np.ndarray, budget: int) -> np.ndarray:
    """Bounds of batches over ascending `costs`, each within `budget` once padded. A longer row stands alone."""
    bounds = [0]
    while bounds[-1] < len(costs):
        start = bounds[-1]
        most_rows = budget // max(int(costs[start]), 1)
        candidates = costs[start : start + most_rows].astype(np.int64)

        # A batch that ends at its n-th row is padded to n times that row's cost.
        padded_costs = candidates * np.arange(1, len(candidates) + 1)
        fitting_rows = int(np.count_nonzero(padded_costs <= budget))
        bounds.append(start + max(1, fitting_rows))
    return np.array(bounds)


def _cut_by_count(rows: int, size: int, drop_last: bool) -> np.ndarray:
    """Bounds of batches of `size` rows. `drop_last` drops a short last batch, unless it is the only one."""
    end = rows
    if drop_last and rows >= size:
        end -= rows % size
    return np.append(np.arange(0, end, size), end)


def quotas(sizes: np.ndarray, temperature: float) -> np.ndarray:
    """Rows an epoch for each pair, in proportion to size ** (1 / temperature). The largest is seen once."""
    largest = sizes.max()
    shares = (sizes / largest) ** (1 / temperature)
    return np.round(largest * shares).astype(np.int64)


def _rows_an_epoch(
    groups: np.ndarray, target_lengths: np.ndarray, temperature: float, shares: Mapping[int, float]
) -> dict[int, int]:
    """By group."""
    sizes = np.bincount(groups.astype(np.int64))
    mean_lengths = np.bincount(groups.astype(np.int64), target_lengths) / np.maximum(sizes, 1)

    own = [group for group in np.flatnonzero(sizes).tolist() if group not in shares]
    rows = dict(zip(own, quotas(sizes[own], temperature).tolist(), strict=True))

    all_tokens = sum(rows[group] * mean_lengths[group] for group in own) / (1 - sum(shares.values()))
    for group, share in shares.items():
        rows[group] = max(round(share * all_tokens / mean_lengths[group]), 1)
    return rows


class Batches:
    """The row numbers in each batch of an epoch. Set `epoch`, and then iterate.

    An epoch's batches depend on the seed and the epoch alone, and their number never changes. That makes resuming
    exact.

    Args:
        source_lengths: The number of tokens in each row's source.
        target_lengths: The number of tokens in each row's target.
        groups: The group of each row, such as its language pair.
        budget: The most tokens in a padded batch. By default it follows from the size of the corpus.
        size: The number of rows in a batch. If given, it replaces `budget`, and rows are not grouped by length.
        temperature: Above 1, the rows of small groups are repeated; see `quotas`.
        shares: For groups that take a fixed share of an epoch's target tokens, whatever their size.
        seed: The seed of the shuffling.
        rank: The index of this process. It takes every `world`-th batch.
        world: The number of processes.
        drop_last: Whether to drop a last batch of fewer than `size` rows.
    """

    def __init__(
        self,
        source_lengths: np.ndarray,
        target_lengths: np.ndarray,
        groups: np.ndarray,
        *,
        budget: int | None = None,
        size: int | None = None,
        temperature: float = 1.0,
        shares: Mapping[int, float] | None = None,
        seed: int = 0,
        rank: int = 0,
        world: int = 1,
        drop_last: bool = False,
    ) -> None:
        self.epoch = 0
        self.budget: int | None = None
        shares = shares or {}
        self._groups = groups
        self._quotas = _rows_an_epoch(groups, target_lengths, temperature, shares)
        self._group_by_length = size is None
        self._seed = seed
        self._rank = rank
        self._world = world

        # One number sorts the rows by their longer side, and then by their target.
        costs = np.maximum(source_lengths, target_lengths)
        self._sort_keys = (costs.astype(np.int64) << 20) | target_lengths

        # The bounds are the same in every epoch, so any draw of the rows gives them.
        rows = self._draw_rows(np.random.default_rng(0))
        if size is None:
            own_tokens = target_lengths[~np.isin(groups, list(shares))].sum()
            self.budget = budget or default_budget(int(own_tokens))
            self._bounds = cut_by_budget(costs[rows], self.budget)
        else:
            self._bounds = _cut_by_count(len(rows), size, drop_last)

    def __len__(self) -> int:
        """The number of batches that this process takes in an epoch."""
        return math.ceil(self._total_batches / self._world)

    def __iter__(self) -> Iterator[list[int]]:
        random = np.random.default_rng([self._seed, self.epoch])
        rows = self._draw_rows(random)
        order = random.permutation(self._total_batches) if self._group_by_length else np.arange(self._total_batches)

        # Every process needs as many batches, so the last round may repeat the first ones.
        order = np.resize(order, len(self) * self._world)
        for batch in order[self._rank :: self._world]:
            yield rows[self._bounds[batch] : self._bounds[batch + 1]].tolist()

    @property
    def _total_batches(self) -> int:
        return len(self._bounds) - 1

    def _sorted_by_length(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(self._sort_keys[rows], kind="stable")]

    def _draw_rows(self, random: np.random.Generator) -> np.ndarray:
        """The rows of one epoch, in the order in which they are cut into batches."""
        rows = random.permutation(len(self._sort_keys))

        if len(self._quotas) > 1:
            drawn = []
            for group, quota in self._quotas.items():
                # Repeats fall at fixed places in the order of length, so every epoch has the same lengths.
                rows_of_group = self._sorted_by_length(rows[self._groups[rows] == group])
                places = np.arange(quota) * len(rows_of_group) // quota
                drawn.append(rows_of_group[places])
            rows = random.permutation(np.concatenate(drawn))

        return self._sorted_by_length(rows) if self._group_by_length else rows
