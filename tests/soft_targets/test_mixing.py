import itertools

import numpy as np
import pytest

from hf_ka.soft_targets.probe import fit_mixture


def test_a_mixture_worked_by_hand():
    """log(1 + 2w) + log(1 - w / 2) is highest where 2 / (1 + 2w) = 1 / (2 - w)."""
    fitted = fit_mixture([np.log([3, 0.5])])
    assert (fitted.student, *fitted.teachers) == pytest.approx((0.25, 0.75), abs=1e-4)
    assert fitted.gain == pytest.approx(np.log(2.5 * 0.625) / 2)


def test_a_teacher_that_is_worse_everywhere_gains_nothing():
    fitted = fit_mixture([np.array([-1.0, -1e30, -np.inf])])
    assert fitted.teachers[0] < 1e-4 and fitted.gain == 0


@pytest.mark.parametrize("seed", range(5))
def test_no_weights_on_a_grid_beat_the_fit(seed):
    first, second = np.random.default_rng(seed).normal([[-0.5], [-1.5]], 2, (2, 200))
    grid = [(a, b) for a, b in itertools.product(np.linspace(0, 1, 51), repeat=2) if a + b < 1]
    best = max(np.log(1 - a - b + a * np.exp(first) + b * np.exp(second)).mean() for a, b in grid)
    assert best - 1e-6 <= fit_mixture([first, second]).gain <= best + 1e-3
