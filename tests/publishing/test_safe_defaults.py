"""By every route, a new repository is private and a worse model is refused. The loopback Hub says what arrived."""

import pytest

from hf_ka import HfKaError, KATrainer, accumulate
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.publishing.hub import publish
from tests.loopback import TOKEN, Repo
from tests.runs import arguments, write_corpora
from tests.tiny import pairs

QUICK = {"max_steps": 2, "guard": False, "generation_max_length": 12}
DATA = {"train_dataset": pairs(0, 32), "eval_dataset": pairs(300, 308)}
RUINOUS = {"max_steps": 3, "learning_rate": 1, "guard": False, "generation_max_length": 20}


@pytest.fixture(autouse=True)
def logged_in(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)


def as_flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def pushing_run(folder, student, settings):
    words = ["accumulate", "--student", str(student), "--output-dir", str(folder / "run"), *write_corpora(folder)]
    return [*words, *as_flags(settings), "--use-cpu", "--push-to-hub", "--hub-model-id", "me/model"]


@pytest.fixture(scope="module")
def worse(tmp_path_factory, zoo):
    args = arguments(tmp_path_factory.mktemp("worse") / "run", **RUINOUS)
    result = accumulate(zoo.good, [], args=args, train_dataset=pairs(0, 96), eval_dataset=pairs(300, 330))
    assert result.verdict == "worse"
    return result


@pytest.mark.parametrize("flags, private", [([], True), (["--private"], True), (["--public"], False)])
def test_the_visibility_of_a_push(hub, trained, flags, private):
    assert main(["push", str(trained), "me/model", *flags]) == 0
    assert hub.repos["me/model"].private is private


@pytest.mark.parametrize(
    "flags, private", [([], True), (["--public"], False), (["--hub-private-repo", "false"], False)]
)
def test_the_visibility_of_a_runs_own_push(hub, tmp_path, zoo, flags, private):
    assert main([*pushing_run(tmp_path, zoo.random, QUICK), *flags]) == 0
    assert hub.repos["me/model"].private is private


@pytest.mark.parametrize(
    "setting, keyword, private", [(None, None, True), (None, False, False), (False, None, False), (False, True, True)]
)
def test_the_visibility_in_python(hub, tmp_path, zoo, setting, keyword, private):
    args = arguments(tmp_path / "run", hub_private_repo=setting, hub_model_id="me/trainer", **QUICK)
    accumulate(zoo.random, [], args=args, **DATA).push_to_hub("me/result", private=keyword)
    KATrainer(zoo.random, args).push_to_hub(private=keyword)
    assert {name: repo.private for name, repo in hub.repos.items()} == {"me/result": private, "me/trainer": private}


@pytest.mark.parametrize("private, flags, said", [(False, [], "is public"), (True, ["--public"], "stays private")])
def test_a_repository_that_exists_keeps_its_visibility(hub, trained, capsys, private, flags, said):
    repo = hub.repos["me/model"] = Repo(private=private)
    assert main(["push", str(trained), "me/model", *flags]) == 0
    assert repo.private is private and "model.safetensors" in repo.files()
    assert said in capsys.readouterr().err


def test_public_and_private_together_are_refused(hub, tmp_path, trained, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["push", str(trained), "me/model", "--public", "--private"])
    assert main([*pushing_run(tmp_path, trained, QUICK), "--public", "--hub-private-repo", "true"]) == 1
    assert "Leave one of them out" in capsys.readouterr().err and not hub.repos


@pytest.mark.parametrize("part", [".", "model", "students/stage-1"])
def test_push_refuses_a_worse_model_unless_forced(hub, worse, capsys, part):
    words = ["push", str(worse.output_dir / part), "me/model"]
    assert main(words) == 1 and "give --force" in capsys.readouterr().err
    assert hub.received == []

    assert main([*words, "--force"]) == 0
    assert b"Verdict: worse" in hub.repos["me/model"].files()["README.md"]


def test_a_result_refuses_it_too(hub, worse):
    with pytest.raises(HfKaError, match="force=True"):
        worse.push_to_hub("me/model")
    assert hub.received == []

    worse.push_to_hub("me/model", force=True)
    assert "model.safetensors" in hub.repos["me/model"].files()


def test_a_worse_run_is_saved_and_is_pushed_only_once_forced(hub, tmp_path, zoo, capsys):
    words = pushing_run(tmp_path, zoo.good, RUINOUS)
    assert main(words) == 3 and "give --force" in capsys.readouterr().err
    assert hub.received == []
    weights = (tmp_path / "run/model/model.safetensors").read_bytes()

    assert main([*words, "--force"]) == 0
    assert hub.repos["me/model"].files()["model.safetensors"] == weights


def test_an_earlier_stage_that_was_worse_is_left_out(hub, tmp_path, zoo):
    args = arguments(tmp_path / "run", **QUICK)
    accumulate(zoo.random, [zoo.student], args=args, **DATA)
    history = History.load(tmp_path / "run/history.json")
    history.stages[1].changes[0].update(
        before=30.0, after=10.0, low=-22, high=-18, outcome="worse", past_tolerance=True
    )
    history.save(tmp_path / "run/history.json")

    publish(tmp_path / "run", "me/model")
    publish(tmp_path / "run", "me/forced", force=True)
    assert [list(hub.repos[name].tags) for name in ("me/model", "me/forced")] == [["stage-2"], ["stage-1", "stage-2"]]
