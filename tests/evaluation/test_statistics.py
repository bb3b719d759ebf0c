import random

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF

from hf_ka.evaluation.statistics import score_of_sums
from hf_ka.metrics import sentence_counts


@pytest.mark.parametrize("name, metric", [("bleu", BLEU()), ("chrf", CHRF())])
def test_summed_counts_score_as_sacrebleu_does(name, metric):
    """On corpora so small that orders lack matches, or n-grams, or that an output is empty."""
    draw = random.Random(0)

    def lines(count, shortest):
        return [" ".join(draw.choices(["a", "bc", "def"], k=draw.randint(shortest, 7))) for _ in range(count)]

    corpora = [(lines(count, 0), lines(count, 1)) for count in draw.choices([1, 2, 9], k=300)]
    sums = np.array([sentence_counts(metric, *corpus).sum(axis=0) for corpus in corpora])
    expected = [metric.corpus_score(hypotheses, [references]).score for hypotheses, references in corpora]
    assert score_of_sums(name)(sums) == pytest.approx(expected) and 0 in expected
