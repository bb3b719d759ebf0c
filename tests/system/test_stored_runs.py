"""What a release stored, every later one opens."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from hf_ka import HfKaError, KATrainer, accumulate
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.soft_targets.store import Store
from hf_ka.trainers.defaults import is_set
from hf_ka.workflows.settings import with_method
from tests.fixtures import make_stopped_runs as stopped_runs
from tests.fixtures.make_run import run
from tests.runs import arguments
from tests.tiny import pairs, sentences


def unpack(name, folder):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / name) as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    unpack("run-v1.tar.gz", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    unpack("stopped-runs-v1.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)


def losses_of(stage):
    return [entry["loss"] for entry in stage.log if "loss" in entry]


def test_a_stored_run_resumes_from_its_checkpoint_and_its_store(stored, monkeypatch):
    before, steps, step = History.load("run/history.json").stages, [], KATrainer.training_step
    monkeypatch.setattr(KATrainer, "training_step", lambda t, *a: steps.append(t.state.global_step) or step(t, *a))
    monkeypatch.setattr(Store, "_records", lambda *_: pytest.fail("The stored shards were not used."))
    stages, expected = run().history.stages, History.load("expected.json").stages
    assert stages[:3] == before and len(stages) == 4 and steps == [3, 4, 5]
    # Another processor rounds differently, so the weights themselves cannot be compared.
    losses = [[entry["loss"] for entry in side[3].log if "loss" in entry] for side in (stages, expected)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3) and len(losses[0]) == 6


def test_a_newer_format_is_refused(stored):
    path = Path("run/history.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(HfKaError, match="format 99, from a newer hf-ka"):
        run()


@pytest.mark.parametrize(
    "name, left",
    [
        ("extension", {"stage-2": [3, 4, 5]}),
        ("two-pairs", {"stage-1": [3, 4, 5]}),
    ],
)
def test_a_stopped_run_does_only_what_was_left_and_ends_as_it_would_have(stopped, monkeypatch, name, left):
    before = History.load(f"{name}/history.json").stages
    steps, step = {}, KATrainer.training_step

    def counted(trainer, *more):
        steps.setdefault(Path(trainer.args.output_dir).name, []).append(trainer.state.global_step)
        return step(trainer, *more)

    monkeypatch.setattr(KATrainer, "training_step", counted)
    stages = stopped_runs.RUNS[name][0](name).history.stages
    expected = History.load(f"expected/{name}.json").stages

    assert stages[:-1] == before and steps == left
    assert losses_of(stages[-1]) == pytest.approx(losses_of(expected[-1]), abs=1e-3)
    assert (stages[-1].status, stages[-1].steps) == (expected[-1].status, expected[-1].steps)


@pytest.mark.parametrize("name", ["auto-in-stage", "auto-in-control"])
def test_an_auto_stage_that_was_under_way_starts_again_and_says_so(stopped, name, caplog):
    before = History.load(f"{name}/history.json").stages
    *earlier, stage = stopped_runs.auto(name).history.stages
    assert earlier == before and "starts again" in caplog.text
    assert (stage.settings["recipe"], stage.settings["splices"], stage.control["steps"]) == ("mixture", 0.5, 6)


def test_a_stored_run_keeps_its_method_and_its_zeros_mean_unset(stopped):
    assert stopped_runs.two_pairs("two-pairs", ["teacher"]).history.stages[-1].settings["method"] == "ckd"

    args = with_method(arguments("auto-in-stage", warmup_steps=0), History.load("auto-in-stage/history.json"))
    assert args.method == "auto" and not is_set(args.warmup_steps)


@pytest.mark.parametrize("name", list(stopped_runs.RUNS))
def test_a_stored_history_opens_whole(stopped, name):
    record = json.loads(Path(f"expected/{name}.json").read_text())
    assert {**History.from_dict(record).to_dict(), "hf_ka_version": record["hf_ka_version"]} == record


@pytest.mark.parametrize("name, teachers", [("auto-in-control", ["teacher", "teacher"]), ("two-pairs", ["teacher"])])
def test_a_stored_run_takes_one_more_teacher(stopped, name, teachers):
    stages = stopped_runs.RUNS[name][0](name, teachers).history.stages
    assert len(stages) == 3 and stages[2].teacher["name"] == "teacher" and stages[2].steps > 0


def test_a_stored_extension_goes_on_with_a_teacher(stopped):
    stopped_runs.extension("extension")
    args = arguments("taught", adapt=False, guard=False, max_steps=2)
    history = accumulate("extension/model", ["teacher"], args=args, train_dataset=pairs(0, 60)).history
    assert history.stages[1].steps == 2 and history.lineage[-1]["vocabulary"]["added"] > 0


def test_a_stored_run_goes_on_under_its_own_rule_and_gets_a_verdict(stopped):
    result = stopped_runs.two_pairs("two-pairs", ["student"])
    record = json.loads(Path("two-pairs/history.json").read_text())
    assert record["format_version"] == 1 and record["verdict"] == result.verdict
    assert all(stage.steps and "candidates" not in stage.settings for stage in result.history.stages[1:])
    assert all(one["low"] is not None for one in result.verdict.sets)

    args = arguments("two-pairs", **stopped_runs.SETTINGS)
    with pytest.raises(HfKaError, match="goes on as it began"):
        accumulate("student", [], args=args, train_dataset=pairs(0, 30), keep=pairs(50, 60))


def test_a_stored_run_resumes_from_the_command_line_with_the_pairs_that_it_read(stopped):
    """The PO file has a plural entry, which is read otherwise now."""
    for lang in ("en", "fr"):
        Path(f"train.{lang}").write_text("\n".join(sentences(lang)[:30]), encoding="utf-8")
    settings = [f"--{name}={value}" for name, value in stopped_runs.SETTINGS.items()]
    command = "accumulate --student student --train en-de=messages.po --train en-fr=train --output-dir two-pairs"
    assert main([*command.split(), *settings, "--generation-max-length=40", "--screen-size=16"]) == 0
    assert len(History.load("two-pairs/history.json").stages) == 2


def test_a_stored_run_without_its_first_student_says_so_and_goes_on(stored, caplog):
    shutil.rmtree("run/students/stage-0")
    result = run()
    assert "its verdict can have no intervals" in caplog.text and len(result.history.stages) == 4
    assert "An interval is unknown" in str(result)
