import numpy as np
import pytest

from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.lead import Measure, lead_in_standard_errors, predicted_tokens
from hf_ka.evaluation.statistics import mean_of_sums
from hf_ka.models.codec import codec_for
from hf_ka.models.loading import model_and_tokenizer
from tests.tiny import pairs


def measure(*sets):
    return Measure(
        {str(name): np.column_stack([one, np.ones(len(one))]) for name, one in enumerate(sets)}, mean_of_sums
    )


def test_predicted_tokens_are_those_of_stock_logits(zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    dev = EvalSet.of(codec_for(model.config, tokenizer, "en-de"), pairs(300, 320))
    expected = []
    for source, reference in zip(dev.sources, dev.references, strict=True):
        batch = tokenizer(source, text_target=reference, return_tensors="pt")
        expected.append([int((model(**batch).logits.argmax(-1) == batch["labels"]).sum()), batch["labels"].numel()])
    assert predicted_tokens(model, dev).tolist() == expected


def test_a_measure_that_is_given_twice_adds_no_evidence_and_an_independent_one_does():
    one, other = np.random.default_rng(0).normal(0.2, 1, (2, 400))
    z, other_z = (20 * changes.mean() / changes.std() for changes in (one, other))
    nothing = measure(np.zeros(400))

    assert lead_in_standard_errors([nothing], [measure(one)]) == pytest.approx(z, rel=0.05)
    assert lead_in_standard_errors([nothing] * 2, [measure(one), measure(50 * one)]) == pytest.approx(z, rel=0.05)
    pooled = lead_in_standard_errors([nothing] * 2, [measure(one), measure(other)])
    assert pooled == pytest.approx((z + other_z) / 2**0.5, rel=0.1)


def test_null_leads_are_standard_normal_over_correlated_measures_and_several_sets():
    draw = np.random.default_rng(1)
    nothing = [measure(np.zeros(40), np.zeros(60))] * 2
    leads = []
    for _ in range(200):
        shared = draw.normal(size=100)
        noisy = [shared + draw.normal(size=100) for _ in range(2)]
        leads.append(lead_in_standard_errors(nothing, [measure(one[:40], one[40:]) for one in noisy]))
    assert abs(np.mean(leads)) < 0.2 and 0.85 < np.std(leads) < 1.15
