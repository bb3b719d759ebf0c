import numpy as np
import pytest
import torch

from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.evidence import Lead, lead_between, likelihood_of, losses_between, shows_in_each_measure
from hf_ka.models.codec import codec_for
from hf_ka.models.loading import model_and_tokenizer
from tests.tiny import pairs


def means(**measures):
    return {name: np.column_stack([values, np.ones(len(values))]) for name, values in measures.items()}


def test_the_likelihood_is_that_of_stock_logits_at_the_best_temperature(zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    dev = EvalSet.of(codec_for(model.config, tokenizer, "en-de"), pairs(300, 320))
    batches = [
        tokenizer(s, text_target=r, return_tensors="pt") for s, r in zip(dev.sources, dev.references, strict=True)
    ]

    def at(temperature):
        loss = torch.nn.CrossEntropyLoss(reduction="sum")
        return [loss(model(**one).logits[0] / temperature, one["labels"][0]).item() for one in batches]

    found = likelihood_of(model, dev)
    assert found[:, 0] == pytest.approx(min(map(at, (0.7, 0.8, 0.9, 1.0, 1.15)), key=sum), abs=1e-3)
    assert found[:, 1].tolist() == [one["labels"].numel() for one in batches]


def test_the_likelihood_shows_a_loss_that_the_translations_hide():
    """A BLEU of 100, and a tenth of a nat more on each token: 100 * (1 - exp(-0.1)) is 9.52."""
    perfect = np.array([[9, 9, 9, 8, 7, 6, 9, 8, 7, 6]])
    before, after = (
        {"bleu": perfect, "likelihood": np.array([[nats, 10], [other, 3 + nats]])} for nats, other in ((5, 0), (6, 99))
    )
    assert losses_between(before, after) == pytest.approx({"bleu": 0, "likelihood": 9.52}, abs=0.01)


@pytest.mark.parametrize(
    "gain, bleu, chrf, shows",
    [(1.0, 2.0, 2.0, True), (0.01, 0.6, 5.0, False), (0.28, 0.6, -2.0, False), (0.2, 0.1, 9.0, False)],
)
def test_a_gain_must_show_in_bleu_and_in_chrf(gain, bleu, chrf, shows):
    assert shows_in_each_measure(Lead(9.0, {"bleu": bleu, "chrf": chrf}), gain) == shows


def test_the_likelihood_alone_is_no_lead():
    changes = np.random.default_rng(0).normal(1, 1, 400)
    nothing = means(one=np.zeros(400), likelihood=np.zeros(400))
    assert lead_between([nothing], [means(one=np.zeros(400), likelihood=changes)]).pooled == 0


def test_a_measure_that_is_given_twice_adds_no_evidence_and_an_independent_one_does():
    one, other = np.random.default_rng(0).normal(0.2, 1, (2, 400))
    z, other_z = (20 * changes.mean() / changes.std() for changes in (one, other))
    nothing = [means(a=np.zeros(400), b=np.zeros(400))]

    assert lead_between(nothing, [means(a=one)]).pooled == pytest.approx(z, rel=0.05)
    assert lead_between(nothing, [means(a=one, b=50 * one)]).pooled == pytest.approx(z, rel=0.05)
    assert lead_between(nothing, [means(a=one, b=other)]).pooled == pytest.approx((z + other_z) / 2**0.5, rel=0.1)


def test_null_leads_are_standard_normal_over_correlated_measures_and_several_sets():
    draw = np.random.default_rng(1)
    nothing = [means(a=np.zeros(size), b=np.zeros(size)) for size in (40, 60)]
    leads = []
    for _ in range(200):
        shared = draw.normal(size=100)
        a, b = (shared + draw.normal(size=100) for _ in range(2))
        leads.append(lead_between(nothing, [means(a=a[:40], b=b[:40]), means(a=a[40:], b=b[40:])]).pooled)
    assert abs(np.mean(leads)) < 0.2 and 0.85 < np.std(leads) < 1.15
