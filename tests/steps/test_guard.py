from hf_ka.evaluation.evidence import Lead
from hf_ka.steps.guard import Case, Loss, Noise, objection_to


def objection(gain, other=None, delta=0.0, **more):
    changes = {"en-de": gain} if other is None else {"en-de": gain, "en-fr": other}
    return objection_to(Case(changes, ["en-de"], delta, tolerance=0.5, **more))


def noise(lead, models, chrf=2.0):
    return Noise(Lead(lead, {"bleu": 2.0, "chrf": chrf}), 200, models)


def test_the_guard_over_several_pairs():
    assert objection(1.0, -0.4, delta=0.1) is None
    assert "asked for more than 0.1" in objection(0.05, 5.0, delta=0.1)
    assert "en-fr fell by 0.60" in objection(5.0, -0.6)
    assert "lost more than the taught ones gained" in objection(0.2, -0.4)


def test_a_protected_set_may_lose_the_tolerance_and_no_more_by_any_measure():
    assert objection(5.0, losses=[Loss(0.5, "keep en-de")]) is None
    assert "keep en-de is 0.60 below its earlier score" in objection(5.0, losses=[Loss(0.6, "keep en-de")])
    hidden = [Loss(-2.7, "keep en-de"), Loss(1.8, "keep en-de", "chrf")]
    assert "keep en-de is 1.80 below its earlier score by chrF" in objection(0.28, losses=hidden)


def test_a_gain_that_chrf_does_not_show_is_refused():
    assert "in chrF it is too small to see" in objection(0.28, noise=noise(9, models=1, chrf=-2.0))


def test_more_models_to_pick_from_need_a_longer_lead_and_delta_keeps_its_meaning():
    assert objection(1.01, delta=1.0, noise=noise(2.4, models=1)) is None
    assert "asked for more than 1" in objection(1.0, delta=1.0, noise=noise(9, models=1))
    # Dunnett's value for five models at 1% is 2.84, and 200 * (2.84 / 2) ** 2 is 403.
    assert "about 400 sentences" in objection(2.0, noise=noise(2.0, models=5))
    assert [objection(2.0, noise=noise(lead, models=5)) is None for lead in (2.8, 2.9)] == [False, True]


def test_a_collapse_on_made_up_sources_is_refused_unless_the_student_was_no_better():
    assert "much of what it knew of en-de" in objection(5.0, agreement={"en-de": (0.95, 0.3)})
    assert objection(5.0, agreement={"en-de": (0.95, 0.7)}) is None
    assert objection(5.0, agreement={"en-de": (0.32, 0.3)}) is None


def test_new_loops_in_other_pairs_are_refused_unless_the_student_had_them():
    assert "begun to repeat itself" in objection(5.0, added_loops=(0.0, 0.11))
    assert objection(5.0, added_loops=(0.0, 0.09)) is None
    assert objection(5.0, added_loops=(0.2, 0.24)) is None
    assert "begun to repeat itself" in objection(5.0, added_loops=(0.2, 0.26))


def test_the_likelihood_confirms_a_borderline_lead_but_keeps_nothing_by_itself():
    def is_kept(lead, nats, chrf=2.0):
        return objection(1.0, noise=noise(lead, models=5, chrf=chrf)._replace(likelihood_gain=nats)) is None

    assert [is_kept(2.6, nats) for nats in (-0.1, 0.05, 0.15)] == [False, False, True]
    assert not is_kept(1.9, nats=5.0)
    assert not is_kept(2.6, nats=5.0, chrf=0.1)
