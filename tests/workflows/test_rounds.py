"""A run goes on for months: new text begins the next round, which protects the earlier ones."""

import json
import shutil
from unittest import mock

import pytest

from hf_ka import HfKaError, KATrainer, accumulate, extend
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.history.stage import Stage
from hf_ka.models.loading import load_model
from hf_ka.publishing.hub import publish
from hf_ka.run import domains
from hf_ka.run.memory import Memory
from tests import samples
from tests.loopback import TOKEN
from tests.runs import arguments, same_weights, trained_text
from tests.tiny import pairs, sentences

PAIRS = list(zip(sentences("en"), sentences("de"), strict=True))
JANUARY, FEBRUARY, MARCH = PAIRS[:120], PAIRS[120:240], PAIRS[240:360]
QUICK = {"learning_rate": 3e-3, "num_train_epochs": 7, "eval_steps": 999}


def month(folder, rows, student=None, teachers=(), data=None, **settings):
    args = arguments(folder, **settings)
    return accumulate(str(student or folder), teachers, args=args, train_dataset=rows, **data or {})


def write(file, rows):
    file.write_text("en\tde\n" + "".join(f"{source}\t{target}\n" for source, target in rows), encoding="utf-8")
    return str(file)


def memory_in(folder):
    return Memory.load(folder, History.load(folder / "history.json").round.number)


def text_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file()).decode(errors="ignore")


def by_origin(seen, origin):
    return {(source, target) for part, source, target in seen if part.origin == origin}


@pytest.fixture(scope="module")
def first(tmp_path_factory, zoo):
    folder = tmp_path_factory.mktemp("months")
    result = month(folder / "run", write(folder / "january.tsv", JANUARY), zoo.student, **QUICK)
    (folder / "january.tsv").unlink()
    assert result.history.best.index == 1
    return result.output_dir


@pytest.fixture
def run(first, tmp_path):
    return shutil.copytree(first, tmp_path / "run")


@pytest.fixture(scope="module")
def second(first, tmp_path_factory):
    folder = tmp_path_factory.mktemp("months")
    run = shutil.copytree(first, folder / "run")
    words = ["accumulate", "--output-dir", str(run), "--train", write(folder / "february.tsv", FEBRUARY)]
    assert main([*words, "--learning-rate", "5e-3", "--num-train-epochs", "10"]) == 0
    return run


@pytest.fixture
def run_of_two(second, tmp_path):
    return shutil.copytree(second, tmp_path / "run")


def test_the_plain_command_begins_the_next_round_with_the_runs_model_languages_and_settings(second):
    history = History.load(second / "history.json")
    assert [(stage.round, stage.kind, stage.status) for stage in history.stages[2:]] == [
        (2, "initial", "reference"),
        (2, "adapt", "kept"),
    ]
    settings = history.setup["settings"]
    assert (settings["learning_rate"], settings["eval_steps"], settings["generation_max_length"]) == (5e-3, 999, 40)
    assert history.stages[2].dev.pairs["en-de"] == history.stages[1].dev.pairs["en-de"]
    assert [(one["name"], one["is_old"]) for one in history.best.changes] == [
        ("en-de", True),
        ("en-de/february", False),
    ]
    assert "than the model before round 2" in str(history)


def test_the_report_the_card_and_the_terminal_show_every_domain_by_round(second):
    history = History.load(second / "history.json")
    scores = [f"{stage.dev.pairs['en-de'].bleu:.2f}" for stage in (history.stages[0], history.stages[1], history.best)]
    (row,) = [line.split() for line in str(history).splitlines() if line.startswith("en-de/january")]
    assert row == ["en-de/january", "dev", "24", *scores]

    for page in ("report.html", "model/README.md"):
        text = (second / page).read_text("utf-8")
        assert all(words in text for words in ("96 of en-de/february", "en-de/january", history.round.date, *scores))


def test_a_whole_export_teaches_its_new_pairs_replays_the_old_and_keeps_the_dev_set(run, monkeypatch):
    dev = memory_in(run).sets["dev"]["en-de"]
    seen = trained_text(monkeypatch)
    history = month(run, JANUARY[::-1] + FEBRUARY[:40], max_steps=1).history

    assert by_origin(seen, "given") == set(FEBRUARY[:40]) and history.round.sizes == {"en-de": 40}
    assert by_origin(seen, "remembered") == set(JANUARY) - set(dev)
    assert memory_in(run).sets["dev"] == {"en-de": dev}


def test_a_corrected_translation_replaces_the_old_one_in_the_sample_and_in_dev(run, monkeypatch):
    in_dev = memory_in(run).sets["dev"]["en-de"][0]
    in_train = next(pair for pair in JANUARY if pair not in memory_in(run).sets["dev"]["en-de"])
    corrected = {pair: (pair[0], pair[1].replace(".", " oft oft.")) for pair in (in_dev, in_train)}
    seen = trained_text(monkeypatch)
    month(run, [corrected.get(pair, pair) for pair in JANUARY], max_steps=1)

    assert by_origin(seen, "given") == {corrected[in_train]} and in_train not in by_origin(seen, "remembered")
    assert memory_in(run).sets["dev"]["en-de"][0] == corrected[in_dev]


def test_no_round_scores_a_sentence_that_an_earlier_one_trained_on_even_after_forget(run):
    learned = [pair for pair in JANUARY if pair not in memory_in(run).sets["dev"]["en-de"]]
    assert main(["forget", str(run), "january"]) == 0

    shouted = [(source.upper(), target) for source, target in learned[:10]]
    result = month(run, FEBRUARY, data={"test_dataset": shouted + MARCH[:15]}, max_steps=1)
    assert [one.sentences for one in result.history.current.test.pairs.values()] == [15]
    with pytest.raises(HfKaError, match="has trained on all the test text"):
        month(run, MARCH[20:], data={"test_dataset": {"en-de/other": learned[:10]}})


def test_a_refused_month_joins_the_next_round(run, monkeypatch):
    refused = month(run, {"en-de/small": FEBRUARY[:20]}, delta=99)
    assert refused.verdict == "no measurable change" and "will join those of the next" in str(refused)
    assert same_weights(refused.model, load_model(run / "students/stage-1"))

    seen = trained_text(monkeypatch)
    history = month(run, {"en-de/march": MARCH[:50]}, delta=0, max_steps=1).history
    assert history.round.sizes == {"en-de/small": 16, "en-de/march": 40}
    assert len(by_origin(seen, "given") & set(FEBRUARY)) == 16


@pytest.mark.parametrize(
    "rows", [FEBRUARY, JANUARY, FEBRUARY[::-1] + JANUARY, None], ids=["same", "older", "all", "none"]
)
def test_text_that_the_run_knows_begins_no_round(run_of_two, rows, monkeypatch):
    monkeypatch.setattr(KATrainer, "train", None)
    before = (run_of_two / "history.json").read_bytes()
    month(run_of_two, rows)
    assert (run_of_two / "history.json").read_bytes() == before


def killed(run, monkeypatch):
    step = KATrainer.training_step

    def stop(trainer, *more):
        if trainer.state.global_step == 5:
            raise KeyboardInterrupt
        return step(trainer, *more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(KATrainer, "training_step", stop)
        month(run, FEBRUARY, save_steps=2)


@pytest.mark.parametrize("rows", [FEBRUARY, None], ids=["by its command", "without its files"])
def test_a_killed_round_resumes(run, tmp_path, monkeypatch, rows):
    whole = month(shutil.copytree(run, tmp_path / "whole"), FEBRUARY).history
    killed(run, monkeypatch)
    resumed = month(run, rows).history
    assert (resumed.stages[3].log, resumed.stages[3].dev) == (whole.stages[3].log, whole.stages[3].dev)


def test_new_text_in_an_unfinished_round_is_refused_with_both_ways_on(run, monkeypatch):
    killed(run, monkeypatch)
    with pytest.raises(HfKaError, match=f"Round 2 .* is unfinished.*repeat its command.*rollback {run} --to 1"):
        month(run, MARCH)
    assert main(["rollback", str(run), "--to", "1"]) == 0
    assert month(run, MARCH, max_steps=1).history.round.number == 3


def test_small_losses_add_up_from_round_to_round_and_a_new_scale_does_not():
    def stage(index, kind, score, status="kept", weights=None):
        return Stage(index, kind, status, dev=samples.scores({"en-de": score}), weights=weights or str(index))

    stages = [stage(0, "initial", 20), stage(1, "adapt", 30), stage(2, "initial", 30, "reference", "1")]
    stages += [stage(3, "adapt", 29.7), stage(4, "initial", 25, "reference", "3"), stage(5, "adapt", 10, "refused")]
    stages += [stage(6, "adapt", 24.9)]
    assert History(stages=stages).loss_so_far("dev", "en-de") == pytest.approx(0.4)
    assert History(stages=[*stages, stage(7, "adapt", 26)]).loss_so_far("dev", "en-de") == 0


def test_an_earlier_domain_is_guarded_unless_forgetting_is_allowed(run, tmp_path, monkeypatch):
    dialect = {
        "en-de/dialect": [(source, " ".join(reversed(target[:-1].split())) + ".") for source, target in FEBRUARY]
    }
    hard = {"learning_rate": 1e-2, "num_train_epochs": 8}
    specialist = shutil.copytree(run, tmp_path / "specialist")

    stage = month(run, dialect, replay_share=0, **hard).history.stages[-1]
    assert "en-de/january is" in stage.settings["candidates"][0]["objection"]

    seen = trained_text(monkeypatch, made_up=True)
    result = month(specialist, dialect, allow_forgetting=True, **hard)
    assert {part.origin for part, _, _ in seen} == {"given"} and result.verdict == "better"
    assert "Old text: not measured" in str(result) and "en-de" in memory_in(specialist).sets["dev"]


def test_a_teacher_needs_no_text_and_teaches_again_in_a_later_round(run, zoo):
    stages = month(run, None, teachers=[zoo.good]).history.stages
    assert (stages[2].round, stages[2].kind) == (1, "teacher") and stages[2].steps > 0
    stages = month(run, FEBRUARY, teachers=[zoo.good], max_steps=2).history.stages
    assert [(stage.round, stage.kind) for stage in stages[3:]] == [(2, "initial"), (2, "adapt"), (2, "teacher")]


def test_an_extension_is_a_round_and_a_rollback_crosses_it(run, monkeypatch):
    seen = trained_text(monkeypatch)
    result = extend(str(run), new={"en-ru": pairs(0, 100, target="ru")}, args=arguments(run, max_steps=20))
    assert [one.kind for one in result.history.rounds] == ["accumulation", "extension"]
    assert by_origin(seen, "remembered") and "б" in result.tokenizer.get_vocab()
    assert {one["name"]: one["is_added"] for one in result.verdict.sets} == {"en-de": False, "en-ru": True}

    assert main(["rollback", str(run), "--to", "1"]) == 0
    result = month(run, FEBRUARY, max_steps=1)
    assert "б" not in result.tokenizer.get_vocab() and "en-ru" not in result.history.current.dev.pairs


@pytest.mark.parametrize("student", ["", "model"])
def test_a_branch_takes_the_memory_along(tmp_path, zoo, monkeypatch, student):
    parent = month(tmp_path / "parent", JANUARY, zoo.student, data={"keep": PAIRS[260:]}, guard=False, max_steps=2)
    before = text_in(parent.output_dir)
    seen = trained_text(monkeypatch)
    branch = month(tmp_path / "branch", {"en-de/next": FEBRUARY}, parent.output_dir / student, max_steps=1)

    assert [(one["split"], one["name"]) for one in branch.verdict.sets] == [
        ("dev", "en-de"),
        ("dev", "en-de/next"),
        ("keep", "en-de"),
    ]
    assert by_origin(seen, "remembered") <= set(JANUARY) and len(by_origin(seen, "remembered")) == 96
    assert text_in(parent.output_dir) == before


def test_remembered_text_is_never_published_and_forget_deletes_it(run_of_two, hub, capsys):
    publish(run_of_two, "me/model", token=TOKEN, force=True)
    (repo,) = hub.repos.values()
    public = text_in(run_of_two / "model") + b"".join(repo.files("main").values()).decode(errors="ignore")
    assert not any(source in public for source, _ in JANUARY + FEBRUARY)

    assert main(["forget", str(run_of_two), "april"]) == 1 and "en-de/january" in capsys.readouterr().err
    assert main(["forget", str(run_of_two), "en-de/january"]) == 0
    everything = text_in(run_of_two)
    assert not any(source in everything for source, _ in JANUARY) and FEBRUARY[0][0] in everything
    assert list(month(run_of_two, MARCH, max_steps=1).history.current.dev.pairs) == ["en-de/february", "en-de/round-3"]


def test_the_remembered_text_is_bounded(run, monkeypatch):
    monkeypatch.setattr(domains, "_MOST_A_DOMAIN", 30)
    for rounds in range(1, 4):
        month(run, PAIRS[: 120 + 40 * rounds], guard=False, max_steps=1)
    assert len(memory_in(run).pairs["en-de"]) == 30 + 40 and len(list(run.glob("memory/round-*"))) == 1
    assert list(json.loads((run / "examples.json").read_text())["stages"]) == ["6", "7"]


def test_a_readme_of_the_users_own_is_left_alone(run):
    card = run / "model/README.md"
    card.write_text(card.read_text("utf-8").replace("A translation model", "My model"), "utf-8")
    month(run, FEBRUARY, max_steps=1)
    assert "My model" in card.read_text("utf-8")


def test_a_round_that_was_given_up_does_not_join_the_next(run, monkeypatch):
    with monkeypatch.context() as stopped, pytest.raises(KeyboardInterrupt):
        stopped.setattr(KATrainer, "train", mock.Mock(side_effect=KeyboardInterrupt))
        month(run, FEBRUARY)
    assert main(["rollback", str(run), "--to", "1"]) == 0

    seen = trained_text(monkeypatch)
    month(run, MARCH, max_steps=1)
    assert by_origin(seen, "given") <= set(MARCH)


def test_forget_tells_a_first_rounds_domain_from_its_keep_and_replay_sets(tmp_path, zoo):
    files = {"keep": PAIRS[200:400], "replay": PAIRS[140:160], "eval_dataset": PAIRS[120:130]}
    data = {role: write(tmp_path / f"my-{role}.tsv", rows) for role, rows in files.items()}
    run = tmp_path / "run"
    month(run, {"en-de/legal": JANUARY}, zoo.student, data=data, max_steps=1, guard=False)

    def left():
        return [role for role, sets in memory_in(run).sets.items() if sets]

    assert main(["forget", str(run), "legal"]) == 0
    assert left() == ["keep", "replay"] and PAIRS[120][0] not in text_in(run)
    assert main(["forget", str(run), "my-keep"]) == 0 and left() == ["replay"]


def test_another_clients_translation_is_no_correction(run):
    before = memory_in(run)
    theirs = [(source, target.upper()) for source, target in JANUARY[:20]] + FEBRUARY
    month(run, {"en-de/theirs": theirs}, max_steps=1, guard=False)
    after = memory_in(run)
    assert after.pairs["en-de"] == before.pairs["en-de"] and after.sets["dev"]["en-de"] == before.sets["dev"]["en-de"]


def test_a_later_round_may_have_source_text_alone(run, zoo):
    data = {"monolingual": [source for source, _ in FEBRUARY]}
    stage = month(run, None, teachers=[zoo.good], data=data, max_steps=1).history.stages[-1]
    assert stage.round == 2 and stage.settings["translations"]["unlabelled"] > 100
