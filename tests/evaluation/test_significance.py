import random
import tracemalloc
from statistics import NormalDist

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from hf_ka.evaluation.significance import critical_value, difference_between, standard_error_of
from hf_ka.evaluation.statistics import mean_of_sums, score_of_sums
from hf_ka.metrics import sentence_counts
from tests.tiny import sentences

REFERENCES = sentences("de")[:150]


def garbled(seed, rate):
    draw = random.Random(seed)
    return [" ".join(word for word in line.split() if draw.random() > rate) for line in REFERENCES]


def of_scores(scores):
    return np.column_stack([scores, np.ones(len(scores))])


@pytest.mark.parametrize("name, metric", [("bleu", BLEU()), ("chrf", CHRF())])
@pytest.mark.parametrize("seed", range(3))
def test_p_is_that_of_sacrebleus_approximate_randomisation(name, metric, seed):
    before, after = garbled(seed, 0.2), garbled(seed + 10, 0.18)
    test = PairedTest([("a", before), ("b", after)], {name: metric}, [REFERENCES], "ar", n_samples=4000)
    _, (old, new) = test()[1].values()

    counts = (sentence_counts(metric, side, REFERENCES) for side in (before, after))
    found = difference_between(*counts, score_of_sums(name))
    assert found["difference"] == pytest.approx(new.score - old.score)
    assert found["p"] == pytest.approx(new.p_value, abs=0.06 * new.p_value**0.5 + 0.005)


def test_one_null_pair_in_twenty_is_significant_and_the_interval_agrees():
    draw = np.random.default_rng(0)
    significant = []
    for _ in range(300):
        found = difference_between(*(of_scores(draw.exponential(size=40)) for _ in range(2)), mean_of_sums)
        significant.append(found["p"] <= 0.05)
        assert significant[-1] == (not found["low"] <= 0 <= found["high"])
    assert 0.02 < np.mean(significant) < 0.08


def test_the_interval_of_a_mean_is_the_textbook_one():
    changes = np.random.default_rng(1).normal(3, 2, 400)
    found = difference_between(of_scores(np.zeros(400)), of_scores(changes), mean_of_sums)
    error = changes.std() / 20
    assert standard_error_of(of_scores(changes), mean_of_sums) == pytest.approx(error, rel=0.05)
    assert (found["low"], found["high"]) == pytest.approx(changes.mean() + 1.96 * error * np.array([-1, 1]), abs=0.02)


@pytest.mark.parametrize("size", [1, 4])
def test_a_few_sentences_prove_nothing(size):
    assert difference_between(of_scores(np.zeros(size)), of_scores(np.ones(size)), mean_of_sums)["p"] > 0.05


def test_a_system_does_not_differ_from_itself():
    counts = sentence_counts(BLEU(), garbled(0, 0.2), REFERENCES)
    found = difference_between(counts, counts, score_of_sums("bleu"))
    assert (found["difference"], found["low"], found["high"], found["p"]) == (0, 0, 0, 1)


def test_memory_does_not_grow_with_the_test_set():
    def peak(size):
        before, after = of_scores(np.zeros(size)), of_scores(np.arange(size))
        tracemalloc.start()
        difference_between(before, after, mean_of_sums)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(20_000) < 1.1 * peak(1_000)


def test_critical_values_are_dunnetts():
    assert critical_value(1, 0.1) == pytest.approx(NormalDist().inv_cdf(0.9), abs=0.01)
    # Dunnett's one-sided table, at 5% and infinite degrees of freedom.
    assert [critical_value(models, 0.05) for models in (2, 5, 9)] == pytest.approx([1.92, 2.23, 2.42], abs=0.01)
