from hf_ka.stages.checks.guard import Guard
from hf_ka.stages.checks.protocol import GuardSettings, Noise


def test_the_guard_over_several_pairs():
    guard = Guard({"en-de": 20.0, "en-fr": 30.0}, ["en-de"], GuardSettings(enabled=True, delta=0.1, tolerance=0.5))
    assert guard.objection({"en-de": 21.0, "en-fr": 29.6}) is None
    assert "must rise by more than 0.1" in guard.objection({"en-de": 20.05, "en-fr": 35.0})
    assert "en-fr fell by 0.60" in guard.objection({"en-de": 25.0, "en-fr": 29.4})
    assert "mean over all pairs fell" in guard.objection({"en-de": 20.2, "en-fr": 29.6})
    assert guard.merit({"en-de": 21.0, "en-fr": 30.0}) > guard.merit({"en-de": 25.0, "en-fr": 29.0})


def test_small_losses_on_a_keep_set_cannot_add_up():
    guard = Guard({"en-de": 20.0}, ["en-de"], GuardSettings(True, 0, 0.5), protected={"keep en-de": 30.0})
    assert guard.objection({"en-de": 25.0, "keep en-de": 29.5}) is None
    assert "keep en-de is 0.60 below the model as it came" in guard.objection({"en-de": 25.0, "keep en-de": 29.4})


def test_more_models_to_pick_from_need_a_longer_lead_and_delta_keeps_its_meaning():
    guard = Guard({"en-de": 20.0}, ["en-de"], GuardSettings(True, 1.0, 0.5))
    assert guard.objection({"en-de": 21.01}, Noise(lead=2.0, sentences=200, models=1)) is None
    assert "must rise by more than 1" in guard.objection({"en-de": 21.0}, Noise(lead=9, sentences=200, models=1))
    # Dunnett's value for nine models at 10% is 2.11, and 200 * (2.11 / 2) ** 2 is 223.
    assert "need about 220 sentences" in guard.objection({"en-de": 22.0}, Noise(lead=2.0, sentences=200, models=9))


def test_a_small_gain_must_be_surer_than_a_large_one():
    """For five models Dunnett's bars are 1.92, which the verdict's 1.96 replaces, and 2.51 for one in forty."""
    guard = Guard({"en-de": 20.0}, ["en-de"], GuardSettings(enabled=True, delta=0.0, tolerance=0.5))

    def passes(gain, lead):
        return guard.objection({"en-de": 20 + gain}, Noise(lead, sentences=200, models=5, score_error=2.0)) is None

    assert [passes(1.6, 1.95), passes(1.6, 1.97)] == [False, True]
    assert [passes(1.4, 2.45), passes(1.4, 2.55)] == [False, True]
