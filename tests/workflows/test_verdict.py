"""The verdict, and what a user may do to a finished run."""

import json
import shutil

import pytest
import torch

from hf_ka import Teacher
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.models.loading import load_model, model_and_tokenizer
from hf_ka.publishing.card import make_card
from hf_ka.publishing.hub import publish
from hf_ka.steps import learn
from tests.loopback import TOKEN
from tests.runs import run, same_weights, stock_bleu, train_tiny
from tests.tiny import sentences


@pytest.fixture(scope="module")
def finished(tmp_path_factory, zoo):
    return run(tmp_path_factory.mktemp("run"), zoo.student, [zoo.good], control=True)


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished.output_dir, tmp_path / "run")


def test_the_verdict_is_against_the_model_as_it_came_and_stands_first(finished):
    _, on_test = finished.verdict.sets
    scores = [stock_bleu(finished.output_dir / name, slice(330, 360)) for name in ("students/stage-0", "model")]
    assert [on_test["before"], on_test["after"]] == scores and 0 < on_test["low"] < scores[1] - scores[0] < on_test[
        "high"
    ]

    headline = "Verdict: better than the model as it came"
    assert finished.verdict == "better" == json.loads((finished.output_dir / "history.json").read_text())["verdict"]
    assert str(finished).startswith(headline)
    assert (finished.output_dir / "report.html").read_text().partition("<h2>")[2].startswith(headline)
    assert (
        make_card(finished.output_dir / "model", finished.history, "me/m")
        .text.partition("\n## ")[2]
        .startswith(headline)
    )


def test_a_teacher_is_credited_with_the_smaller_of_its_leads(finished):
    _, adapted, taught = finished.history.stages
    (credit,) = finished.verdict.teachers
    leads = [taught.test.bleu - rival.bleu for rival in (adapted.test, taught.control.test)]
    assert [credit["previous"]["difference"], credit["control"]["difference"]] == leads
    assert f"is credited with {min(leads):+.2f} BLEU on test" in str(finished) and "no control" not in str(finished)


def test_a_missing_control_and_a_small_dev_set_are_named(tmp_path, zoo, caplog):
    result = run(tmp_path, zoo.student, [zoo.good], {"test_dataset": None}, adapt=False)
    assert "BLEU on dev en-de" in str(result) and "It had no control" in str(result) and "optimistic" in str(result)
    assert "Dev has 30 sentences, so only a large gain" in caplog.text and result.history.stages[1].kept


def test_a_bad_test_score_changes_the_verdict_and_not_the_model(finished, tmp_path, zoo, hub, caplog):
    model, tokenizer = model_and_tokenizer(zoo.student)
    outputs = model.generate(**tokenizer(sentences("en")[330:360], return_tensors="pt", padding=True), max_length=40)
    its_own = list(
        zip(sentences("en")[330:360], tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True)
    )
    its_own = [pair for pair in its_own if pair[1] not in sentences("de")[:96]]  # or those would not be trained on
    result, fairly_tested = (
        run(tmp_path / name, zoo.student, [zoo.good], data, splices=0)
        for name, data in (("own", {"test_dataset": its_own}), ("fair", {}))
    )
    assert result.verdict == "worse" and same_weights(result.model, fairly_tested.model)

    publish(finished.output_dir, "me/better", token=TOKEN)
    assert "is `worse`" not in caplog.text
    publish(result.output_dir, "me/worse", token=TOKEN, force=True)
    assert "is `worse`" in caplog.text


def test_a_gain_that_no_test_set_shows_is_not_better(finished, tmp_path, zoo):
    result = run(
        tmp_path,
        zoo.student,
        [zoo.good],
        {"test_dataset": [(source, "?") for source in sentences("en")[330:340]]},
        adapt=False,
    )
    assert result.verdict == "no measurable change" and "No test set shows the gain" in str(result)
    assert "training longer" not in str(result) and "No test set" not in str(finished)


def test_a_rise_within_the_noise_is_refused(tmp_path, zoo):
    """The metric is pure luck, a little higher for any change."""
    known = {}

    def luck(hypotheses, references):
        draws = [known.setdefault(line, (len(known) * 7919) % 100 + len(known) / 100) for line in hypotheses]
        return sum(draws) / len(draws)

    result = run(tmp_path, zoo.student, data={"test_dataset": None}, metric=luck, allow_forgetting=True)
    stage = result.history.stages[1]
    assert stage.dev.score > result.history.stages[0].dev.score and "may be noise" in stage.reason
    assert stage.status == "refused" and result.verdict == "no measurable change"


def test_the_student_is_skipped_as_its_own_teacher_only_under_the_guard(tmp_path, zoo):
    stage = run(tmp_path / "a", zoo.student, [load_model(zoo.student)], adapt=False).history.stages[1]
    assert stage.status == "skipped" and "the current student's own weights" in stage.reason
    assert run(tmp_path / "b", zoo.student, [zoo.student], adapt=False, guard=False, max_steps=1).history.stages[1].kept


@pytest.mark.parametrize("beams", [None, 2])
def test_the_saved_settings_give_the_reported_score(tmp_path, zoo, beams):
    model, tokenizer = model_and_tokenizer(zoo.student)
    model.generation_config.update(num_beams=4, length_penalty=0.1, do_sample=True, temperature=9.0, max_new_tokens=3)
    result = run(tmp_path, model, max_steps=1, generation_num_beams=beams, generation_max_length=12)
    assert stock_bleu(tmp_path / "model", slice(330, 360)) == result.history.best.test.bleu > 0


def test_a_model_with_language_codes_is_saved_with_its_direction(tmp_path):
    folder = train_tiny(tmp_path / "m2m100", "m2m100", steps=60)
    result = run(tmp_path / "run", folder, adapt=False)
    assert stock_bleu(tmp_path / "run/model", slice(330, 360)) == result.history.best.test.bleu > 0


def test_teacher_and_student_are_scored_under_one_length_limit(tmp_path, zoo):
    twin, tokenizer = model_and_tokenizer(zoo.good)
    with torch.no_grad():
        twin.final_logits_bias += 1e-6
    result = run(tmp_path, zoo.good, [Teacher(twin, tokenizer)], adapt=False, max_steps=1, generation_max_length=9)
    screening = result.history.stages[1].screening
    assert screening["score"] == screening["student_score"] < 80


def test_an_edit_in_the_model_folder_is_set_aside(copied, zoo, caplog):
    edited = copied / "model/generation_config.json"
    scored = edited.read_text()
    edited.write_text('{"num_beams": 5}')
    (copied / "model/NOTES.md").write_text("mine")

    run(copied, zoo.student, [zoo.good])
    assert edited.read_text() == scored and (copied / "model/NOTES.md").read_text() == "mine"
    assert [(path.name, path.read_text()) for path in (copied / "edits/1").iterdir()] == [
        (edited.name, '{"num_beams": 5}')
    ]
    assert "generation_config.json in" in caplog.text and "was changed or damaged" in caplog.text


def test_a_run_goes_on_without_its_older_students(copied, tmp_path, zoo, caplog):
    whole = shutil.copytree(copied, tmp_path / "whole")
    for index in (0, 1):
        shutil.rmtree(copied / f"students/stage-{index}")
    ours, theirs = (run(folder, zoo.student, [zoo.foreign], order_teachers=True) for folder in (copied, whole))
    assert [one["before"] for one in ours.verdict.sets] == [one["before"] for one in theirs.verdict.sets]
    assert all(one["low"] < one["after"] - one["before"] < one["high"] for one in ours.verdict.sets)
    assert "low" in ours.history.stages[3].comparisons["previous"]["en-de"]
    assert caplog.text.count("a later one stands in as the old model") == 1
    assert not (copied / "edits").exists()


def test_rollback_goes_back_and_forth_and_the_run_goes_on_from_there(copied, finished, zoo, capsys):
    assert main(["rollback", str(copied), "--to", "0"]) == 0
    assert capsys.readouterr().out.startswith("Verdict: no measurable change")
    history = History.load(copied / "model/history.json")
    assert [stage.status for stage in history.stages] == ["kept", "undone", "undone", "done"]
    assert same_weights(load_model(copied / "model"), load_model(zoo.student)) and history.accepted_teachers() == 0

    assert main(["rollback", str(copied), "--to", "2"]) == 0
    assert same_weights(load_model(copied / "model"), finished.model)
    assert History.load(copied / "history.json").summary() == finished.history.summary()

    main(["rollback", str(copied), "--to", "1"])
    stages = run(copied, zoo.student, [zoo.good, zoo.foreign]).history.stages
    assert [stage.label for stage in stages[5:]] == ["rollback", zoo.foreign]
    assert stages[6].comparisons["previous"]["en-de"]["difference"] == stages[6].test.bleu - stages[1].test.bleu


def test_a_rollback_that_cannot_be_done_changes_nothing(copied, capsys):
    before = (copied / "history.json").read_bytes()
    shutil.rmtree(copied / "students/stage-1")
    for folder, stage, message in (
        (copied, 7, "Choose one of 0"),
        (copied, 1, "has been deleted"),
        (copied / "model", 0, "no run folder"),
    ):
        assert main(["rollback", str(folder), "--to", str(stage)]) == 1 and message in capsys.readouterr().err
    assert (copied / "history.json").read_bytes() == before


def test_a_push_after_a_rollback_puts_the_earlier_student_on_the_branch(copied, hub):
    publish(copied, "me/model", token=TOKEN)
    main(["rollback", str(copied), "--to", "1"])
    publish(copied, "me/model", token=TOKEN)
    (repo,) = hub.repos.values()
    assert repo.files("main")["model.safetensors"] == (copied / "students/stage-1/model.safetensors").read_bytes()


def test_a_dry_run_writes_nothing_and_counts_the_updates_that_follow(finished, copied, tmp_path, zoo):
    result = run(tmp_path / "new", zoo.student, [zoo.good], {"dry_run": True})
    assert (
        not (tmp_path / "new").exists()
        and result.verdict is None
        and same_weights(result.model, load_model(zoo.student))
    )
    adaptation, taught = (step.updates for step in result.plan.steps[1:])
    assert adaptation == finished.history.stages[1].steps
    assert taught == pytest.approx(finished.history.stages[2].steps, rel=0.2)  # spliced text has yet to be made
    assert result.plan.seconds > 0 and result.plan.disk_bytes > 4 * (copied / "model/model.safetensors").stat().st_size

    files = {path: path.stat().st_mtime_ns for path in copied.rglob("*")}
    plan = run(copied, zoo.student, [zoo.good, zoo.foreign], {"dry_run": True}).plan
    assert [step.name for step in plan.steps] == [zoo.foreign]
    assert files == {path: path.stat().st_mtime_ns for path in copied.rglob("*")}


def test_the_control_may_be_a_blend_too(tmp_path, zoo, monkeypatch):
    judged = []
    real = learn.judge
    monkeypatch.setattr(learn, "judge", lambda *given: judged.append(real(*given)) or judged[-1])

    stage = run(tmp_path, zoo.student, [zoo.good], control=True, adapt=False).history.stages[1]
    _, of_control = judged
    assert {"trained", "75% blend", "50% blend", "25% blend"} <= {one.name for one in of_control}
    best = max(of_control, key=lambda one: (one.objection is None, not one.has_drifted, one.gain))
    assert stage.control.dev.pairs["en-de"] == best.results["dev", "en-de"].scores
