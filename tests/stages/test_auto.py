"""`auto`: its recipes and trials, and the control."""

import copy
import json
from pathlib import Path

import pytest

from hf_ka import HfKaError, KATrainer, accumulate
from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.distillation import transfer
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.runs import students
from hf_ka.stages.recipes import TeacherProfile, recipes_for, winner
from tests.runs import QUICK, arguments, corpora, same_weights
from tests.tiny import pairs, sentences


@pytest.mark.parametrize("epochs", [1, 5, 20])
@pytest.mark.parametrize("size", [0.2, 1, 8, 100])
def test_recipes_stay_within_twice_a_stages_cost(size, epochs, tmp_path, zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    args = arguments(tmp_path, method="auto", num_train_epochs=epochs)
    recipes = recipes_for(
        TeacherProfile(True, True, size),
        args,
        build_corpus(pairs(), model.config, tokenizer, CorpusSettings("en-de")),
        0,
    )
    first = recipes[0].args
    passes = (first.num_train_epochs + sum(one.trial.num_train_epochs for one in recipes)) * (1 + first.splices)
    reading = passes if first.store == "live" else 1 + first.splices
    cost = 3 * passes + (size + 1) * reading + 2 * size * first.splices
    assert cost <= 2 * (3 * epochs + size + 1)
    assert [winner(recipes, gains).name for gains in ({"imitating": 0, "gated": gain} for gain in (0.9, 1.1))] == [
        "imitating",
        "gated",
    ]


@pytest.fixture(scope="module")
def auto(tmp_path_factory, zoo):
    args = arguments(tmp_path_factory.mktemp("auto"), method="auto", control=True, **QUICK)
    return args, accumulate(zoo.student, [zoo.good], args=args, **corpora())


def test_auto_records_its_choice_and_leaves_no_files(auto):
    stage = auto[1].history.stages[2]
    assert stage.kept and set(stage.settings["trials"]) == {"imitating", "gated"}
    assert stage.settings["recipe"] in stage.settings["trials"] and stage.settings["translations"]["spliced"] > 0
    assert not (auto[1].output_dir / "work").exists()


def test_the_control_has_as_many_steps_and_every_difference_has_its_p(auto):
    history = auto[1].history
    stage = history.stages[2]
    assert stage.control["steps"] == stage.steps
    rivals = {"control": stage.control["test"], "previous": history.adapted.test}
    for name, scores in rivals.items():
        found = stage.comparisons[name]["en-de"]
        assert found["difference"] == pytest.approx(stage.test["bleu"] - scores["bleu"]) and 0 < found["p"] <= 1
    assert "against its control (p = " in str(history) and "against its control (p = " in auto[1]._repr_html_()


def test_auto_and_its_control_resume(auto, tmp_path, zoo, monkeypatch):
    args, real, stops = copy.copy(auto[0]), KATrainer.train, ["trial-2", "control"]
    args.output_dir = str(tmp_path)

    def stopping(trainer, **options):
        part = Path(trainer.args.output_dir).name
        if part in stops:
            stops.remove(part)
            raise KeyboardInterrupt
        return real(trainer, **options)

    monkeypatch.setattr(KATrainer, "train", stopping)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            accumulate(zoo.student, [zoo.good], args=args, **corpora())
    resumed = accumulate(zoo.student, [zoo.good], args=args, **corpora())
    ours, theirs = (
        json.dumps([(s := r.history.stages[2]).settings, s.control, s.comparisons]) for r in (resumed, auto[1])
    )
    assert same_weights(resumed.model, auto[1].model) and ours == theirs


def test_auto_prices_a_stage_by_its_steps(tmp_path, zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    args = arguments(tmp_path, method="auto", max_steps=1, learning_rate=1e-5)
    first = recipes_for(
        TeacherProfile(True, True, 1), args, build_corpus(pairs(), model.config, tokenizer, CorpusSettings("en-de")), 0
    )[0].args
    assert (first.splices, first.store, first.learning_rate) == (0.125, "live", 1e-5)
    with pytest.raises(HfKaError, match="Set store_weight too"):
        arguments(tmp_path, method="auto", teacher_weight=2)


def test_auto_is_gentle_with_a_teacher_that_trails(tmp_path, zoo):
    (file := tmp_path / "system.de").write_text("\n".join(sentences("de")[:96]))
    args = arguments(tmp_path / "run", method="auto", adapt=False, guard=False, max_steps=4)
    found = accumulate(zoo.good, [zoo.student, file], args=args, **corpora(test=False)).history.stages
    assert set(found[1].settings["trials"]) == {"gated", "ungated, held by the store"}
    assert [(stage.settings["splices"], "translations" in stage.settings) for stage in found[1:]] == [
        (0, False),
        (0, True),
    ]


def test_the_trials_share_one_alignment_and_no_student_is_loaded_twice(tmp_path, zoo, monkeypatch):
    aligned, loaded = [], []
    align, load = transfer.align_teacher, students.load_model
    monkeypatch.setattr(transfer, "align_teacher", lambda *a: aligned.append(len(a[1])) or align(*a))
    monkeypatch.setattr(students, "load_model", lambda *a, **k: loaded.append(a[0]) or load(*a, **k))

    args = arguments(tmp_path, method="auto", adapt=False, guard=False, **QUICK)
    stage = accumulate(zoo.student, [zoo.good], args=args, **corpora(test=False)).history.stages[1]

    # The user's pairs, and then those with the spliced ones; a student for each trial, and one for the stage.
    assert len(aligned) == 2 and aligned[0] == 96 < aligned[1]
    assert len(loaded) == len(stage.settings["trials"]) + 1 == 3
