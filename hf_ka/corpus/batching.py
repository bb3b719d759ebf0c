"""Batches by token budget or by count, with temperature sampling over language pairs."""

from collections.abc import Iterator

import numpy as np


def default_budget(target_tokens: int) -> int:
    """About a hundred updates an epoch, within what is efficient and what fits a small GPU."""
    return int(np.clip(2 ** round(np.log2(max(target_tokens, 1) / 100)), 256, 4096))


def cut_by_budget(costs: np.ndarray, budget: int) -> np.ndarray:
    """Bounds of batches over ascending `costs`, each within `budget` once padded. A longer row stands alone."""
    bounds = [0]
    while (start := bounds[-1]) < len(costs):
        window = costs[start : start + budget // max(int(costs[start]), 1)].astype(np.int64)
        bounds.append(start + max(1, int((window * np.arange(1, len(window) + 1) <= budget).sum())))
    return np.array(bounds)


def quotas(sizes: np.ndarray, temperature: float) -> np.ndarray:
    """Rows an epoch for each pair, in proportion to size ** (1 / temperature). The largest is seen once."""
    return np.round(sizes.max() * (sizes / sizes.max()) ** (1 / temperature)).astype(np.int64)


class Batches:
    """An epoch's batches depend on the seed and the epoch alone, and their number never changes.

    That makes resuming exact. Process `rank` of `world` takes every `world`-th batch.
    """

    def __init__(
        self,
        source_lengths: np.ndarray,
        target_lengths: np.ndarray,
        pairs: np.ndarray,
        *,
        budget: int | None = None,
        size: int | None = None,
        temperature: float = 1.0,
        seed: int = 0,
        rank: int = 0,
        world: int = 1,
        drop_last: bool = False,
    ) -> None:
        self._costs = np.maximum(source_lengths, target_lengths)
        self._keys = self._costs.astype(np.int64) << 20 | target_lengths
        self._pairs, self._temperature, self._sort = pairs, temperature, size is None
        self._seed, self._rank, self._world = seed, rank, world
        self.epoch = 0
        rows = self._rows(np.random.default_rng(0))
        self.budget: int | None = None
        if size is None:
            self.budget = budget or default_budget(int(target_lengths.sum()))
            self._bounds = cut_by_budget(self._costs[rows], self.budget)
        else:
            end = len(rows) - len(rows) % size if drop_last and len(rows) >= size else len(rows)
            self._bounds = np.append(np.arange(0, end, size), end)

    def _sorted(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(self._keys[rows], kind="stable")]

    def _rows(self, random: np.random.Generator) -> np.ndarray:
        rows = random.permutation(len(self._keys))
        pairs, sizes = np.unique(self._pairs, return_counts=True)
        if len(pairs) > 1:
            # Repeats fall at fixed places in the order of length, so every epoch has the same lengths.
            drawn = [
                self._sorted(rows[self._pairs[rows] == pair])[np.arange(quota) * size // quota]
                for pair, size, quota in zip(pairs, sizes, quotas(sizes, self._temperature), strict=True)
            ]
            rows = random.permutation(np.concatenate(drawn))
        return self._sorted(rows) if self._sort else rows

    def __len__(self) -> int:
        return -(-(len(self._bounds) - 1) // self._world)

    def __iter__(self) -> Iterator[list[int]]:
        random = np.random.default_rng([self._seed, self.epoch])
        rows, count = self._rows(random), len(self._bounds) - 1
        order = random.permutation(count) if self._sort else np.arange(count)
        # Every process needs as many batches, so the last round may repeat the first ones.
        for batch in np.resize(order, len(self) * self._world)[self._rank :: self._world]:
            yield rows[self._bounds[batch] : self._bounds[batch + 1]].tolist()
