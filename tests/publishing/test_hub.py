"""The real Hub client against the loopback server."""

import json
import logging
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_ka import HfKaError, KATrainer, Teacher, accumulate, extend, substitute_vocabulary
from hf_ka.cli.main import main
from hf_ka.history.checksums import checksums_in
from hf_ka.history.history import History
from hf_ka.publishing.hub import publish
from tests import samples
from tests.loopback import TOKEN, Repo
from tests.runs import arguments, same_weights
from tests.tiny import pairs, save_tiny, sentences

MARIAN = {"config.json", "generation_config.json", "model.safetensors", "tokenizer_config.json"}
MARIAN |= {"source.spm", "target.spm", "vocab.json"}
PUBLISHED = MARIAN | {".gitattributes", "README.md", "history.json"}
QUICK = {"max_steps": 2, "guard": False, "screen_size": 8, "generation_max_length": 12}
DATA = {"train_dataset": pairs(0, 32), "eval_dataset": pairs(300, 308)}


def history_in(repo, revision="main"):
    return History.from_dict(json.loads(repo.files(revision)["history.json"]))


def assert_nothing_leaked(hub, *secrets):
    assert any(b'"model_type"' in data for data in hub.received)  # the files were seen decoded
    for secret in (TOKEN, *secrets):
        assert not [data[:200] for data in hub.received if str(secret).encode() in data]


def make_run(folder, seed=0, history=None):
    """A run folder with random weights: kept stages 0, 1 and 2, then a refused one and a skipped one."""
    history = history or samples.accumulation()
    for stage in (stage for stage in history.stages if stage.kept):
        save_tiny(folder / "students" / f"stage-{stage.index}", seed=10 * seed + stage.index)
        stage.weights = f"{seed}-{stage.index}"
        stage.files = checksums_in(folder / "students" / f"stage-{stage.index}")
    shutil.copytree(folder / "students" / f"stage-{history.best.index}", folder / "model")
    history.save(folder / "history.json")
    return folder


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run")


def test_push_download_add_a_teacher_and_push_again(hub, tmp_path, trained, monkeypatch):
    hub.seed("acme/base", Path(save_tiny(tmp_path / "base")), "apache-2.0")
    revision = hub.seed("acme/teacher", trained, "cc-by-nc-4.0")
    first = accumulate("acme/base", "acme/teacher", args=arguments(tmp_path / "one", hub_token=TOKEN, **QUICK), **DATA)
    for litter in (".env", "optimizer.pt", "training_args.bin", "notes.json", "store/rows.safetensors"):
        path = tmp_path / "one" / "students" / "stage-2" / litter
        path.parent.mkdir(exist_ok=True)
        path.write_text(TOKEN)

    assert first.push_to_hub("student", token=TOKEN, private=True) == f"{hub.url}/me/student"
    repo = hub.repos["me/student"]
    assert repo.private and repo.messages == ["Stage 1: adaptation", "Stage 2: acme/teacher"]
    assert set(repo.files()) == set(repo.files("stage-1")) == PUBLISHED
    assert [len(history_in(repo, tag).stages) for tag in repo.tags] == [2, 3]

    monkeypatch.setenv("HF_TOKEN", TOKEN)
    model = AutoModelForSeq2SeqLM.from_pretrained("me/student")
    assert same_weights(model, first.model)
    assert (
        AutoTokenizer.from_pretrained("me/student")("the dog")["input_ids"] == first.tokenizer("the dog")["input_ids"]
    )
    assert not same_weights(model, AutoModelForSeq2SeqLM.from_pretrained("me/student", revision="stage-1"))

    second = accumulate(model, trained, args=arguments(tmp_path / "two", method="ckd", adapt=False, **QUICK), **DATA)
    second.push_to_hub("me/student")
    assert list(repo.tags) == ["stage-1", "stage-2", "run-2-stage-1"] and set(repo.files()) == PUBLISHED
    assert same_weights(AutoModelForSeq2SeqLM.from_pretrained("me/student"), second.model)
    history = history_in(repo)
    earlier = history.lineage[0]["stages"][2]
    assert (earlier["teacher"]["name"], earlier["teacher"]["revision"]) == ("acme/teacher", revision)
    assert history.best.settings["teacher_weight"] == pytest.approx(0.334, abs=1e-3)
    assert history.accepted_teachers() == 2 and history.best.label == trained.name
    card = ModelCard(repo.files()["README.md"].decode())
    assert (card.data.base_model, card.data.license) == ("acme/base", "apache-2.0")
    assert "acme/teacher has a non-commercial licence" in card.text
    assert_nothing_leaked(hub, tmp_path, trained.parent, *sentences("en")[300:308])


def test_the_command_line_pushes_after_each_kept_stage(hub, tmp_path, trained):
    for lang in ("en", "de"):
        (tmp_path / f"text.{lang}").write_text("\n".join(sentences(lang)[:40]), encoding="utf-8")
    flags = f"""--student {save_tiny(tmp_path / "base")} --teacher {trained} --train en-de={tmp_path / "text"}
        --output-dir {tmp_path / "run"} --max-steps 2 --no-guard --screen-size 8 --generation-max-length 12 --use-cpu
        --push-to-hub --hub-model-id me/student --hub-token {TOKEN} --hub-private-repo true"""
    hub.broken = "/commit/"
    assert main(["accumulate", *flags.split()]) == 3
    assert len(History.load(tmp_path / "run" / "history.json").stages) == 3  # the training went on
    # One attempt after each of the two stages, and one at the end.
    assert sum(data.endswith(b"/commit/main") for data in hub.received) == 3
    hub.broken = None
    assert main(["accumulate", *flags.split()]) == 0
    repo = hub.repos["me/student"]
    assert repo.private and list(repo.tags) == ["stage-1", "stage-2"] and set(repo.files()) == PUBLISHED
    assert_nothing_leaked(hub, tmp_path, trained.parent)


def test_the_trainer_pushes_a_clean_export_and_can_push_again(hub, tmp_path, trained):
    args = arguments(tmp_path / "out", push_to_hub=True, hub_token=TOKEN, hub_model_id="me/one", save_steps=1, **QUICK)
    args.metric = lambda hypotheses, references: 1.0
    trainer = KATrainer(save_tiny(tmp_path / "base"), args, teacher=Teacher(trained), **DATA)
    trainer.train()
    assert not hub.repos
    trainer.save_model()
    repo = hub.repos["me/one"]
    assert set(repo.files()) == PUBLISHED and history_in(repo).accepted_teachers() == 1
    assert history_in(repo).metric == "<lambda>"
    assert trainer.push_to_hub() == f"{hub.url}/me/one" and len(repo.messages) == 1
    trainer.train()
    trainer.push_to_hub("Train on")
    assert repo.messages[1:] == ["Train on"] and len(set(repo.tags.values())) == 2
    assert same_weights(AutoModelForSeq2SeqLM.from_pretrained("me/one", token=TOKEN), trainer.model)
    assert_nothing_leaked(hub, tmp_path, trained.parent)


def test_a_surgery_is_pushed_with_its_base_models_licence_and_lineage(hub, run, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    publish(run, "me/student")
    substitute_vocabulary(
        "me/student", old={"en-de": pairs()}, new={"en-ru": pairs(target="ru")}, output_dir=tmp_path / "cut"
    )
    assert main(["push", str(tmp_path / "cut"), "me/wider", "--commit-message", "Add Russian"]) == 0
    assert capsys.readouterr().out == f"{hub.url}/me/wider\n"
    repo = hub.repos["me/wider"]
    assert set(repo.files()) == PUBLISHED | {"evs_report.json"}
    assert repo.messages == ["Add Russian"] and history_in(repo).accepted_teachers() == 1
    card = ModelCard(repo.files()["README.md"].decode())
    assert (card.data.base_model, card.data.license, set(card.data.language)) == (
        "me/student",
        "apache-2.0",
        {"en", "de", "ru"},
    )
    assert "yet to be trained" in card.text and 'prefix = ">>' in card.text


def test_an_extension_is_pushed_after_the_surgery_and_after_training(hub, tmp_path, trained):
    corpora = {"old": {"en-de": pairs(0, 40)}, "new": {"en-ru": pairs(0, 40, target="ru")}}
    settings = {"source_lang": None, "target_lang": None, "push_to_hub": True, "hub_token": TOKEN, **QUICK}
    settings["force"] = True  # two steps do not make up for the surgery
    assert extend(str(trained), args=arguments(tmp_path / "wider", **settings), **corpora).upload_error is None
    repo = hub.repos["me/wider"]
    assert repo.messages == ["Stage 1: surgery", "Stage 2: training"]
    assert [b"yet to be trained" in repo.files(tag)["README.md"] for tag in repo.tags] == [True, False]
    assert_nothing_leaked(hub, tmp_path, trained.parent)


@pytest.mark.parametrize("broken", ["/repos/create", "/blobs/", "/commit/", "/tag/"])
def test_a_failed_upload_can_be_repeated(hub, run, broken):
    hub.broken = broken
    with pytest.raises(HfKaError, match="507.*repeat the upload"):
        publish(run, "me/student", token=TOKEN)
    hub.broken = None
    publish(run, "me/student", token=TOKEN)
    repo = hub.repos["me/student"]
    assert repo.messages == ["Stage 1: adaptation", "Stage 2: acme/good"]
    for tag in ("stage-1", "stage-2"):
        assert repo.files(tag)["model.safetensors"] == (run / "students" / tag / "model.safetensors").read_bytes()


def test_repeating_sends_only_what_is_missing(hub, run):
    publish(run, "me/student", token=TOKEN)
    publish(run, "me/student", token=TOKEN)
    assert hub.uploads[1:] == [{"model.safetensors", "README.md", "history.json"}]
    history = History.load(run / "history.json")
    history.stages.append(samples.stage(5, "teacher", "refused", 21.0, teacher=samples.teacher("acme/late")))
    history.save(run / "history.json")
    publish(run, "me/student", token=TOKEN)
    repo = hub.repos["me/student"]
    assert hub.uploads[2:] == [{"README.md", "history.json"}] and list(repo.tags) == ["stage-1", "stage-2"]
    assert b"acme/late" in repo.files()["README.md"]


def test_an_old_run_does_not_undo_its_descendant_and_a_rival_moves_no_tag(hub, run, tmp_path, caplog):
    later = samples.accumulation()
    later.lineage = History.load(run / "history.json").as_lineage()
    for folder in (run, make_run(tmp_path / "later", 1, later), run):
        publish(folder, "me/student", token=TOKEN)
    repo = hub.repos["me/student"]
    assert repo.resolve("main") == repo.resolve("run-2-stage-2") and "has gone on from it" in caplog.text
    tags, rival = dict(repo.tags), make_run(tmp_path / "rival", 2)
    for _ in range(2):
        publish(rival, "me/student", token=TOKEN)
    assert tags.items() < repo.tags.items() and len(repo.tags) == len(repo.messages) == 6
    assert repo.files()["model.safetensors"] == (rival / "model" / "model.safetensors").read_bytes()


def test_a_branch_leaves_main_alone_and_main_can_follow(hub, run):
    publish(run, "me/student", token=TOKEN, revision="trial")
    repo = hub.repos["me/student"]
    assert set(repo.files()) == {".gitattributes"} and b'revision="trial"' in repo.files("trial")["README.md"]
    publish(run, "me/student", token=TOKEN)
    assert repo.files()["model.safetensors"] == repo.files("stage-2")["model.safetensors"]
    with pytest.raises(HfKaError, match="is a tag"):
        publish(run, "me/student", token=TOKEN, revision="stage-1")


def test_the_initial_student_goes_up_only_alone_and_deleted_students_are_passed_over(hub, run, tmp_path):
    history = samples.accumulation()
    del history.stages[1:3]
    publish(make_run(tmp_path / "idle", 1, history), "me/idle", token=TOKEN)
    shutil.rmtree(run / "students")
    publish(run, "me/tidied", token=TOKEN)
    assert [list(hub.repos[name].tags) for name in ("me/idle", "me/tidied")] == [["stage-0"], ["stage-2"]]


def test_a_plain_model_replaces_another_and_the_owners_files_stay(hub, run, tmp_path):
    publish(run, "me/student", token=TOKEN)
    repo = hub.repos["me/student"]
    repo.commit(repo.files() | {"LICENSE": b"Mine."}, "Add a licence")
    folder = Path(save_tiny(tmp_path / "t5", "t5"))
    for name, key in (("config.json", "_name_or_path"), ("tokenizer_config.json", "tokenizer_file")):
        config = json.loads((folder / name).read_text())
        (folder / name).write_text(json.dumps(config | {key: str(folder / "tokenizer.json"), "token": TOKEN}))
    publish(folder, "me/student", token=TOKEN)
    assert set(repo.files()) == {path.name for path in folder.iterdir()} | {".gitattributes", "README.md", "LICENSE"}
    assert_nothing_leaked(hub, tmp_path)


def test_a_models_own_code_goes_with_it_and_no_other(hub, tmp_path):
    folder = Path(save_tiny(tmp_path / "own"))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModelForSeq2SeqLM": "net.Net"}}))
    for name, code in {"net": "from .layers import Net", "layers": "from .net import x", "train": TOKEN}.items():
        (folder / f"{name}.py").write_text(code)
    publish(folder, "me/own", token=TOKEN)
    files = hub.repos["me/own"].files()
    assert {name for name in files if name.endswith(".py")} == {"net.py", "layers.py"}
    assert b"trust_remote_code=True" in files["README.md"]


@pytest.mark.parametrize("path", ["/home/ada/secret plans/big", "C:\\secret plans\\big", "secret/big/"])
def test_local_paths_and_error_messages_stay_at_home(hub, tmp_path, caplog, path):
    history = samples.accumulation(path, None)
    history.student["name"], history.stages[2].screening = path, {"teacher": path, "reason": f"{path} leads."}
    history.stages[2].teacher["options"] = {"prompt": "A secret example. {source}"}
    history.stages[4].status, history.stages[4].reason = "failed", "/mnt/secret/x lacks the line 'A secret.'"
    history.lineage = history.as_lineage()
    with caplog.at_level(logging.WARNING):
        publish(make_run(tmp_path / "run", 0, history), "me/student", token=TOKEN)
    assert history_in(hub.repos["me/student"]).best.label == "big"
    assert "The licence of the teacher big is unknown" in caplog.text
    assert_nothing_leaked(hub, "secret")


def test_each_failure_names_its_cause_and_remedy(hub, run, tmp_path, unplug, monkeypatch):
    def failure(folder=run, name="me/student", token=TOKEN, **options):
        with pytest.raises(HfKaError) as caught:
            publish(folder, name, token=token, **options)
        assert TOKEN not in str(caught.value)
        return str(caught.value)

    assert "hf auth login" in failure(token=None) and "hf auth login" in failure(token="hf_expired")
    assert "Copy it again" in failure(token=TOKEN + "\n")
    assert "may write there" in failure(name="acme/student")
    assert "user/model" in failure(name="my student")
    assert "no folder" in failure(tmp_path / "absent") and "neither" in failure(run / "students")
    History().save(tmp_path / "new" / "history.json")
    assert "no student yet" in failure(tmp_path / "new")
    (run / "model" / "source.spm").unlink()
    assert "tokenizer" in failure(run / "model")
    (run / "model" / "model.safetensors").unlink()
    assert "save_pretrained" in failure(run / "model")
    assert not hub.repos
    hub.repos["me/student"] = Repo()
    assert "is public" in failure(private=True) and not hub.uploads
    unplug()
    assert "Check the network" in failure()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "Unset HF_HUB_OFFLINE" in failure()
