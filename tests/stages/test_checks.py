from hf_ka.stages.checks.guard import Guard
from hf_ka.stages.checks.protocol import GuardSettings


def test_the_guard_over_several_pairs():
    guard = Guard({"en-de": 20.0, "en-fr": 30.0}, ["en-de"], GuardSettings(enabled=True, delta=0.1, tolerance=0.5))
    assert guard.objection({"en-de": 21.0, "en-fr": 29.6}) is None
    assert "must rise by more than 0.1" in guard.objection({"en-de": 20.05, "en-fr": 35.0})
    assert "en-fr fell by 0.60" in guard.objection({"en-de": 25.0, "en-fr": 29.4})
    assert "mean over all pairs fell" in guard.objection({"en-de": 20.2, "en-fr": 29.6})
    assert guard.merit({"en-de": 21.0, "en-fr": 30.0}) > guard.merit({"en-de": 25.0, "en-fr": 29.0})
