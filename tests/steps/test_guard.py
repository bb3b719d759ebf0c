from hf_ka.evaluation.evidence import Lead
from hf_ka.steps.guard import Case, Loss, Noise, objection_to


def objection(gain, other=None, delta=0.0, **more):
    changes = {"en-de": gain} if other is None else {"en-de": gain, "en-fr": other}
    return objection_to(Case(changes, ["en-de"], delta, tolerance=0.5, **more))


def noise(lead, models, score_error=0.0, chrf=2.0):
    return Noise(Lead(lead, {"bleu": 2.0, "chrf": chrf}), 200, models, score_error)


def test_the_guard_over_several_pairs():
    assert objection(1.0, -0.4, delta=0.1) is None
    assert "must rise by more than 0.1" in objection(0.05, 5.0, delta=0.1)
    assert "en-fr fell by 0.60" in objection(5.0, -0.6)
    assert "mean over all pairs fell" in objection(0.2, -0.4)


def test_a_protected_set_may_lose_the_tolerance_and_no_more_by_any_measure():
    assert objection(5.0, losses=[Loss(0.5, "keep en-de")]) is None
    assert "keep en-de is 0.60 below the score that it had" in objection(5.0, losses=[Loss(0.6, "keep en-de")])
    hidden = [Loss(-2.7, "keep en-de"), Loss(1.8, "keep en-de", "chrf")]
    assert "by chrF keep en-de is 1.80 below" in objection(0.28, losses=hidden)


def test_a_gain_that_chrf_does_not_show_is_refused():
    assert "chrF shows next to no gain" in objection(0.28, noise=noise(9, models=1, chrf=-2.0))


def test_more_models_to_pick_from_need_a_longer_lead_and_delta_keeps_its_meaning():
    assert objection(1.01, delta=1.0, noise=noise(2.0, models=1)) is None
    assert "must rise by more than 1" in objection(1.0, delta=1.0, noise=noise(9, models=1))
    # Dunnett's value for nine models at 10% is 2.11, and 200 * (2.11 / 2) ** 2 is 223.
    assert "need about 220 sentences" in objection(2.0, noise=noise(2.0, models=9))


def test_a_small_gain_must_be_surer_than_a_large_one():
    """For five models Dunnett's bars are 1.92, which the verdict's 1.96 replaces, and 2.51 for one in forty."""

    def passes(gain, lead):
        return objection(gain, noise=noise(lead, models=5, score_error=2.0)) is None

    assert [passes(1.6, 1.95), passes(1.6, 1.97)] == [False, True]
    assert [passes(1.4, 2.45), passes(1.4, 2.55)] == [False, True]
