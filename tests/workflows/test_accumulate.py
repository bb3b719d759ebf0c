import gc
import json
import shutil
import weakref

import pytest
import sacrebleu
import torch
from filelock import FileLock
from transformers import AutoModelForSeq2SeqLM

from hf_ka import HfKaError, KATrainer, Teacher, accumulate
from hf_ka.models.loading import load_model, model_and_tokenizer
from hf_ka.teachers.backends import pretrained
from tests.runs import arguments, run, same_weights
from tests.tiny import pairs, tiny


def outcomes(result):
    return [stage.status for stage in result.history.stages]


def model_bytes(folder):
    return (folder / "model/model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def finished(tmp_path_factory, zoo):
    return run(tmp_path_factory.mktemp("run"), zoo.student, [zoo.good, zoo.random], method="ckd")


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished.output_dir, tmp_path / "run")


@pytest.fixture
def trainings(monkeypatch, zoo):
    """The teachers that training was started with; None for adaptation."""
    zoo.student, zoo.good, zoo.foreign  # noqa: B018
    started, train = [], KATrainer.train
    monkeypatch.setattr(
        KATrainer, "train", lambda t, **k: started.append(t.teacher and t.teacher.name) or train(t, **k)
    )
    return started


def test_the_history(finished):
    stages = finished.history.stages
    assert [(s.kind, s.status) for s in stages] == [
        ("initial", "kept"),
        ("adapt", "kept"),
        ("teacher", "kept"),
        ("teacher", "skipped"),
    ]
    assert stages[3].steps == 0 and "beats your model on only" in stages[3].reason
    assert (
        stages[2].settings["teacher_weight"] == pytest.approx(0.5, abs=1e-3) and stages[1].settings["store_weight"] == 0
    )
    saved = json.loads((finished.output_dir / "history.json").read_text())
    for split in ("dev", "test"):
        first, adapted, last = (stage[split]["bleu"] for stage in saved["stages"][:3])
        assert saved["summary"][split] == {"adaptation": adapted - first, "aqg": last - adapted, "aqd": 0}
    assert saved["format_version"] == 3 and "tok:13a" in str(finished) and "greedy" in str(finished)
    names = {"history.json", "examples.json", "report.html", "model", "students", "statistics", "memory", "replay"}
    assert {path.name for path in finished.output_dir.iterdir()} - {".hf-ka.lock"} == names


def test_stock_generate_reproduces_the_score(finished):
    model, test = AutoModelForSeq2SeqLM.from_pretrained(finished.output_dir / "model"), pairs(330, 360)["translation"]
    batch = finished.tokenizer([row["en"] for row in test], return_tensors="pt", padding=True)
    outputs = finished.tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)
    assert sacrebleu.corpus_bleu(outputs, [[row["de"] for row in test]]).score == finished.history.best.test["bleu"]


def test_one_more_teacher_trains_only_its_stage(copied, zoo, trainings, tmp_path):
    assert outcomes(run(copied, zoo.student, [zoo.good, zoo.random])) == ["kept", "kept", "kept", "skipped"]
    moved = shutil.copytree(zoo.good, tmp_path / "moved")
    result = run(copied, zoo.student, [moved, zoo.random, zoo.foreign])
    assert trainings == [zoo.foreign] and len(result.history.stages) == 5
    assert result.history.stages[4].settings["teacher_weight"] == pytest.approx(0.334, abs=1e-3)
    assert len(run(copied, result.model, [zoo.foreign]).history.stages) == 5


def test_a_new_run_goes_on_with_the_lineage(finished, zoo, tmp_path):
    result = run(tmp_path, finished.output_dir, zoo.foreign, method="ckd", adapt=False, max_steps=1)
    assert result.history.stages[1].settings["teacher_weight"] == pytest.approx(0.334, abs=1e-3)
    assert len(result.history.lineage[0]["stages"]) == 4


def test_refused_stages_leave_the_weights_bit_for_bit(tmp_path, zoo):
    student = load_model(zoo.student)
    result = run(tmp_path, student, [zoo.good], delta=99)
    assert outcomes(result) == ["kept", "refused", "refused"] and "more than 99" in result.history.stages[2].reason
    assert result.history.stages[2].dev["bleu"] > result.history.stages[0].dev["bleu"] and result.history.stages[2].test
    assert same_weights(result.model, load_model(zoo.student)) and same_weights(student, result.model)
    assert result.history.summary()["test"] == {"adaptation": 0, "aqg": 0, "aqd": 0}


def test_no_decision_reads_the_test_set(finished, tmp_path, zoo):
    other = [{"en": "the dog " * 3, "de": "etwas ganz anderes"}]
    run(tmp_path, zoo.student, [zoo.good, zoo.random], {"test_dataset": other}, method="ckd")
    assert model_bytes(tmp_path) == model_bytes(finished.output_dir)


def test_the_users_metric_decides_and_stops_early(tmp_path, zoo):
    scores = iter([1, 5, 9, 8, 7])

    def scripted(hypotheses, references):
        return next(scores) if len(hypotheses) == 30 else 0  # the verdict asks for parts of dev too

    result = run(
        tmp_path,
        zoo.student,
        [],
        {"test_dataset": None},
        metric=scripted,
        guard=False,
        num_train_epochs=9,
        patience=2,
        eval_steps=None,
    )
    stage = result.history.stages[1]
    assert (stage.dev["score"], stage.steps) == (9, 4 * stage.settings["batches_an_epoch"])
    epochs = [entry["eval_bleu"] for entry in stage.log if "eval_bleu" in entry]
    again = KATrainer(result.model, arguments(tmp_path / "x"), processing_class=result.tokenizer).evaluate(
        pairs(300, 330)
    )
    assert again["eval_bleu"] == epochs[1] != epochs[3] and result.history.metric == "scripted"


def test_a_diverging_stage_is_refused(tmp_path, zoo):
    result = run(tmp_path, zoo.student, [], learning_rate=1e20)
    assert outcomes(result) == ["kept", "refused"] and "not finite" in result.history.stages[1].reason


def test_a_failing_teacher_is_recorded_and_can_be_tried_again(tmp_path, zoo, monkeypatch):
    broken, tokenizer = model_and_tokenizer(zoo.good)
    broken.model.encoder.layers[0].fc1.weight.data[0, 0] = float("inf")
    loads, real, teachers = [], pretrained.load_model, [Teacher(broken, tokenizer), zoo.foreign, zoo.good]

    def flaky(name, *args, **kwargs):
        loads.append(name)
        if name == zoo.foreign and loads.count(name) == 3:  # it passes the first check and the screening
            raise torch.OutOfMemoryError("out of memory")
        return real(name, *args, **kwargs)

    monkeypatch.setattr(pretrained, "load_model", flaky)
    result = run(tmp_path, zoo.student, teachers, adapt=False, method="ckd")
    assert outcomes(result) == ["kept", "failed", "failed", "kept"]
    assert "NaN or inf" in result.history.failed[0].reason and "out of memory" in result.history.failed[1].reason
    again = run(tmp_path, zoo.student, teachers[1:], adapt=False).history.stages[4]
    assert again.teacher["name"] == zoo.foreign and again.steps > 0


def test_one_teacher_is_in_memory_at_a_time(tmp_path, zoo, monkeypatch):
    alive, real, teachers = [], pretrained.load_model, [zoo.good, zoo.foreign]

    def counted(*args, **kwargs):
        gc.collect()
        assert not any(model() for model in alive)
        alive.append(weakref.ref(model := real(*args, **kwargs)))
        return model

    monkeypatch.setattr(pretrained, "load_model", counted)
    assert not run(tmp_path, zoo.student, teachers, adapt=False, max_steps=2, store="live").history.failed
    assert len(alive) > 2


def test_teachers_in_order_of_promise(tmp_path, zoo):
    result = run(tmp_path, zoo.student, [zoo.random, zoo.good], adapt=False, max_steps=1, order_teachers=True)
    assert [stage.label for stage in result.history.stages[1:]] == [zoo.good, zoo.random]


def test_lora_stages_are_merged_into_a_stock_model(tmp_path, zoo):
    pytest.importorskip("peft")
    result, before = run(tmp_path, zoo.student, [zoo.good], lora_rank=8, learning_rate=1e-2), load_model(zoo.student)
    assert result.history.best.index > 0 and type(result.model) is type(before)
    assert torch.equal(result.model.lm_head.weight, before.lm_head.weight) and not same_weights(result.model, before)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"student": "./no/such/model"}, "no/such/model"),
        ({"teachers": ["./no/such/teacher"]}, "teacher ./no/such/teacher cannot be loaded"),
        ({"data": {"train_dataset": "./no/such/train"}}, "no/such/train"),
        ({"data": {"eval_dataset": []}}, "empty|no pair"),
        ({"teachers": [{"model": "x", "prefx": ""}]}, "no option prefx"),
    ],
)
def test_mistakes_are_named_before_any_training(tmp_path, zoo, trainings, change, message):
    with pytest.raises(HfKaError, match=message):
        run(tmp_path / "run", **{"student": zoo.student, "teachers": [zoo.good], **change})
    assert trainings == [] and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "change, message",
    [
        ({"alpha": 0.2}, r"alpha \(was 0.1, now 0.2\)"),
        ({"student": "good"}, "Changed: the student\\."),
    ],
)
def test_resuming_names_what_changed(copied, zoo, change, message):
    before = (copied / "history.json").read_bytes()
    with pytest.raises(HfKaError, match=message):
        run(copied, teachers=[zoo.good], **{**change, "student": getattr(zoo, change.get("student", "student"))})
    assert (copied / "history.json").read_bytes() == before


def test_other_peoples_folders_are_left_alone(tmp_path, zoo, copied):
    for name, content in (("thesis.txt", "mine"), ("history.json", '{"mine": 1}')):
        (folder := tmp_path / name.replace(".", "-")).mkdir()
        (folder / name).write_text(content)
        with pytest.raises(HfKaError, match="not a run's|no hf-ka history"):
            run(folder, zoo.student, [])
        assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(name, content)]
    with pytest.raises(HfKaError, match="not a run's"):
        run(copied / "model", zoo.student, [])
    with FileLock(copied / ".hf-ka.lock"), pytest.raises(HfKaError, match="Another process"):
        run(copied, zoo.student, [])


def test_dev_is_held_out_and_overlap_is_reported(tmp_path, zoo, caplog):
    caplog.set_level("INFO")
    result = run(tmp_path, zoo.student, [], {"eval_dataset": None, "test_dataset": pairs(90, 110)}, adapt=False)
    assert "held out" in caplog.text and "training lines of en-de that are in a dev, keep or test set" in caplog.text
    assert 0 < result.history.best.dev["pairs"]["en-de"]["sentences"] < 48


def test_each_teacher_teaches_the_pairs_it_knows(tmp_path, zoo):
    model, tokenizer = tiny("m2m100")
    train, dev = ({f"en-{t}": pairs(*rows, target=t) for t in ("de", "fr")} for rows in ((0, 200), (300, 330)))
    args = arguments(tmp_path, num_train_epochs=4, learning_rate=1e-2, tolerance=100, method="ckd")
    result = accumulate(model, [zoo.good], args=args, train_dataset=train, eval_dataset=dev, tokenizer=tokenizer)
    stage = result.history.stages[2]
    assert stage.screening["pairs"] == ["en-de"] and all(pair["bleu"] > 20 for pair in stage.dev["pairs"].values())
    covered = [entry.get("coverage", 0) for entry in stage.log if "loss" in entry]
    assert 0.2 < sum(covered) / len(covered) < 0.6
    with pytest.raises(HfKaError, match="cannot tell en-fr from en-de"):
        accumulate(
            zoo.student,
            [],
            args=arguments(tmp_path / "x", allow_new_direction=True),
            train_dataset=train,
            eval_dataset=dev,
        )
