from collections import Counter

import numpy as np
import pytest

from hf_ka.corpus.batching import Batches


def lengths(seed, rows=500):
    """Random lengths of sources and of targets."""
    random = np.random.default_rng(seed)
    return random.integers(1, 60, rows), random.integers(1, 60, rows)


def epoch(batches, number):
    batches.epoch = number
    return list(batches)


@pytest.mark.parametrize("seed", range(5))
def test_every_row_once_within_the_budget(seed):
    source, target = lengths(seed)
    source[0] = 999
    batches = Batches(source, target, np.zeros(500), budget=256, seed=seed)
    for rows in (epoch(batches, 0), epoch(batches, 1)):
        assert len(rows) == len(batches) and sorted(sum(rows, [])) == list(range(500))
        assert all(len(b) * max(source[b].max(), target[b].max()) <= 256 for b in rows if b != [0])
    assert epoch(batches, 0) != epoch(batches, 1) == epoch(batches, 1)


def test_temperature_five_evens_out_the_pairs():
    source, target = lengths(0, 330)
    pairs = np.array([0] * 320 + [1] * 10)
    batches = Batches(source, target, pairs, budget=256, temperature=5)
    for number in range(3):
        rows = epoch(batches, number)
        assert len(rows) == len(batches) and set(sum(rows, [])) == set(range(330))
        assert Counter(pairs[sum(rows, [])].tolist()) == {0: 320, 1: 160}  # (10 / 320) ** (1 / 5) = 1 / 2
        assert all(len(b) * max(source[b].max(), target[b].max()) <= 256 for b in rows)


def test_processes_share_an_epoch():
    whole = list(Batches(*lengths(0, 50), np.zeros(50), size=8))
    shares = [list(Batches(*lengths(0, 50), np.zeros(50), size=8, rank=rank, world=2)) for rank in (0, 1)]
    assert shares == [whole[0::2], [*whole[1::2], whole[0]]]


@pytest.mark.parametrize("pool", [30, 3000])
def test_a_group_with_a_share_takes_that_share_of_the_tokens(pool):
    draw = np.random.default_rng(pool)
    lengths = np.concatenate([draw.integers(3, 10, 500), draw.integers(20, 40, pool)])
    groups = np.repeat([0, 4], [500, pool])
    batches = Batches(lengths, lengths, groups, shares={4: 0.25}, temperature=5)

    epochs = [np.concatenate(list(batches)) for batches.epoch in range(2)]
    for rows in epochs:
        assert sorted(rows[rows < 500]) == list(range(500))
        assert lengths[rows[rows >= 500]].sum() / lengths[rows].sum() == pytest.approx(0.25, abs=0.01)
    assert pool == 30 or set(epochs[0]) != set(epochs[1])
