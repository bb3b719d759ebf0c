"""What a release stored, every later one opens whole."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
from transformers import GenerationConfig

from hf_ka import HfKaError, KATrainer, accumulate, metrics
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.models.loading import load_model, weights_digest
from hf_ka.publishing.hub import publish
from tests.fixtures import make_released_runs as released_runs
from tests.fixtures import make_stopped_runs as stopped_runs
from tests.fixtures.make_run import run
from tests.loopback import TOKEN
from tests.runs import arguments
from tests.tiny import pairs, sentences


def unpack(name, folder, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / name) as archive:
        archive.extractall(folder, filter="data")
    monkeypatch.chdir(folder)


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def version(request, tmp_path, monkeypatch):
    unpack(f"released-runs-v{request.param}.tar.xz", tmp_path, monkeypatch)
    return request.param


@pytest.fixture
def stored(tmp_path, monkeypatch):
    unpack("run-v1.tar.gz", tmp_path, monkeypatch)


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    unpack("stopped-runs-v1.tar.xz", tmp_path, monkeypatch)


@pytest.fixture
def trainings(monkeypatch):
    started, train = [], KATrainer.train
    monkeypatch.setattr(
        KATrainer, "train", lambda t, **k: started.append(Path(t.args.output_dir).name) or train(t, **k)
    )
    return started


def record_of(folder):
    return json.loads(Path(folder, "history.json").read_text())


def assert_holds_all_of(new, old):
    """But for the verdict's rows, which follow today's rule."""
    for stage, old_stage in zip(new["stages"], old["stages"], strict=False):
        assert {key: stage[key] for key in old_stage if key != "changes"} == {
            key: value for key, value in old_stage.items() if key != "changes"
        }
    assert len(new["stages"]) >= len(old["stages"]) and new["format_version"] == 3


@pytest.mark.parametrize("name", ["taught", "leaky", "extended"])
def test_the_same_command_on_a_finished_run_trains_nothing_and_loses_nothing(version, name, trainings):
    old, weights = record_of(name), Path(name, "model/model.safetensors").read_bytes()
    result = released_runs.RUNS[name](name)

    assert trainings == [] and len(result.history.stages) == len(old["stages"])
    assert_holds_all_of(record_of(name), old)
    assert json.loads(Path(name, f"history.format-{version}.json").read_text()) == old
    assert Path(name, "model/model.safetensors").read_bytes() == weights
    assert all(change["low"] is not None for change in result.verdict.sets) and len(result.history.rounds) == 1


@pytest.mark.parametrize("name", released_runs.KILLED)
def test_the_same_command_ends_a_killed_run(version, name, trainings, caplog):
    old = record_of(f"{name}-killed")
    result = released_runs.RUNS[name](f"{name}-killed")
    assert trainings == ["stage-2"] and result.history.best.index == 2 and "starts again" in caplog.text
    assert_holds_all_of(record_of(f"{name}-killed"), old)


def test_one_more_teacher_trains_only_its_stage(version, trainings):
    stages = released_runs.taught("taught", ["teacher", "teacher"]).history.stages
    assert trainings == ["stage-3"]
    assert stages[3].comparisons["previous"]["en-de"]["difference"] == stages[3].test.bleu - stages[2].test.bleu


def test_rollback_compare_and_push_work(version, hub, tmp_path):
    old = record_of("taught")
    publish("taught", "me/model", token=TOKEN, force=True)
    (repo,) = hub.repos.values()
    assert repo.files("main")["model.safetensors"] == Path("taught/model/model.safetensors").read_bytes()

    for index in (0, 1, 2):
        assert main(["rollback", "taught", "--to", str(index)]) == 0
        assert weights_digest(load_model("taught/model")) == old["stages"][index]["weights"]
    for lang in ("en", "de"):
        Path(f"test.{lang}").write_text("\n".join(sentences(lang)[330:340]), encoding="utf-8")
    assert main(["compare", "taught/students/stage-0", "taught", "--test", "en-de=test"]) == 0


def test_the_verdict_no_longer_counts_test_sentences_that_were_trained_on(version):
    result = released_runs.leaky("leaky", ["teacher"])
    assert [stage.test.pairs["en-de"].sentences for stage in result.history.stages] == [15, 15, 10]
    assert result.verdict.sets[1]["before"] != result.history.stages[0].test.bleu


def test_beams_that_a_release_dropped_come_back(version, trainings):
    result = released_runs.with_beams("with_beams")
    assert GenerationConfig.from_pretrained("with_beams/model").num_beams == result.history.decoding["num_beams"] == 3
    assert trainings == [] and result.history.best.weights == result.history.stages[2].weights
    assert released_runs.with_beams("with_beams").history.stages == result.history.stages


def test_a_migration_that_is_killed_at_any_write_is_done_again(version, monkeypatch):
    whole = shutil.copytree("taught-killed", "whole")
    assert main(["rollback", whole, "--to", "1"]) == 0

    for fatal_write in range(1, 20):
        folder = shutil.copytree("taught-killed", f"killed-{fatal_write}")
        writes = []

        def replace(source, target, real=os.replace, writes=writes, fatal_write=fatal_write):
            writes.append(target)
            if len(writes) == fatal_write:
                raise KeyboardInterrupt
            real(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace)
            if main(["rollback", folder, "--to", "1"]) == 0:
                break
        assert main(["rollback", folder, "--to", "1"]) == 0 and record_of(folder) == record_of(whole)
        assert json.loads(Path(folder, f"history.format-{version}.json").read_text()) == record_of("taught-killed")
    assert 3 < fatal_write < 19


def test_a_folder_of_a_newer_release_is_refused_and_left_as_it_is(stored):
    path = Path("run/history.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    files = {file: file.stat().st_mtime_ns for file in Path("run").rglob("*")}
    with pytest.raises(HfKaError, match="format 99, from a newer hf-ka"):
        run()
    assert files == {file: file.stat().st_mtime_ns for file in Path("run").rglob("*")}


@pytest.mark.parametrize("name", list(stopped_runs.RUNS))
def test_a_stopped_run_of_format_1_does_only_what_was_left(stopped, name):
    old = record_of(name)
    stages = stopped_runs.RUNS[name][0](name).history.stages
    assert_holds_all_of(record_of(name), old)
    assert len(stages) == len(old["stages"]) + 1 and stages[-1].steps == 6


def test_a_stored_run_keeps_its_method(stopped):
    assert stopped_runs.two_pairs("two-pairs", ["teacher"]).history.stages[-1].settings["method"] == "ckd"


@pytest.mark.parametrize("name", list(stopped_runs.RUNS))
def test_a_stored_history_opens_whole(stopped, name):
    record = json.loads(Path(f"expected/{name}.json").read_text())
    assert_holds_all_of(History.from_dict(record).to_dict(), record)


def test_a_stored_model_gives_its_lineage(version):
    args = arguments("next", adapt=False, guard=False, max_steps=2)
    history = accumulate("extended/model", ["teacher"], args=args, train_dataset=pairs(100, 160)).history
    assert history.stages[1].steps == 2 and history.lineage[-1]["vocabulary"]["added"] > 0


def test_a_stored_run_resumes_from_the_command_line_though_its_file_now_reads_otherwise(stopped):
    """The PO file has a plural entry."""
    for lang in ("en", "fr"):
        Path(f"train.{lang}").write_text("\n".join(sentences(lang)[:30]), encoding="utf-8")
    settings = [f"--{name}={value}" for name, value in stopped_runs.SETTINGS.items()]
    command = "accumulate --student student --train en-de=messages.po --train en-fr=train --output-dir two-pairs"
    assert main([*command.split(), *settings, "--generation-max-length=40", "--screen-size=16"]) == 0
    assert len(History.load("two-pairs/history.json").stages) == 2


def test_a_stored_run_without_its_first_student_goes_on(stored):
    shutil.rmtree("run/students/stage-0")
    result = run()
    assert len(result.history.stages) == 4 and all(change["low"] is not None for change in result.verdict.sets)


def test_scores_by_another_bleu_tokenizer_are_kept_but_not_compared(version, monkeypatch):
    """As those of a Korean run are, which earlier releases scored by 13a."""
    monkeypatch.setitem(metrics._TOKENIZERS, "de", "char")
    old = record_of("taught")
    history = released_runs.RUNS["taught"]("taught").history

    assert_holds_all_of(record_of("taught"), old)
    assert [stage.scored_on for stage in history.stages] == [None] * len(old["stages"])
