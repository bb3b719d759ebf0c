"""Licences and lineage reach the Hub, by whichever way a model came."""

import logging
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModelForSeq2SeqLM

from hf_ka import KATrainer, Teacher, accumulate, extend, substitute_vocabulary
from hf_ka.history.history import History
from hf_ka.history.origin import origin_of
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.publishing.hub import publish
from tests.loopback import TOKEN
from tests.runs import arguments
from tests.tiny import pairs, save_tiny

QUICK = {"max_steps": 2, "guard": False, "screen_size": 8, "generation_max_length": 12}
DATA = {"train_dataset": pairs(0, 32), "eval_dataset": pairs(300, 308)}
CORPORA = {"old": {"en-de": pairs(0, 40)}, "new": {"en-ru": pairs(0, 40, target="ru")}}
BY_PAIR = {"source_lang": None, "target_lang": None}


@pytest.fixture
def commit(hub, tmp_path, monkeypatch):
    """That of acme/teacher, which is non-commercial. acme/base is there too."""
    monkeypatch.chdir(tmp_path)
    hub.seed("acme/base", Path(save_tiny(tmp_path / "base")), "apache-2.0")
    return hub.seed("acme/teacher", Path(save_tiny(tmp_path / "teacher", seed=1)), "cc-by-nc-4.0")


def card_of(hub, name):
    return ModelCard(hub.repos[name].files()["README.md"].decode())


def assert_credits(card, commit):
    assert (card.data.base_model, card.data.license) == ("acme/base", "apache-2.0")
    assert "https://huggingface.co/acme/teacher" in card.text and commit[:12] in card.text
    assert "non-commercial licence (cc-by-nc-4.0)" in card.text


@pytest.mark.parametrize("way", ["named", "loaded"])
def test_a_hub_teacher_keeps_its_id_commit_and_licence(hub, commit, way):
    teacher = Teacher("acme/teacher", name="the big one")
    teacher = teacher if way == "named" else AutoModelForSeq2SeqLM.from_pretrained("acme/teacher")
    result = accumulate("acme/base", teacher, args=arguments("run", adapt=False, **QUICK), **DATA)
    result.push_to_hub("me/one", token=TOKEN)
    assert_credits(card_of(hub, "me/one"), commit)


def test_two_hub_teachers_of_one_name_are_not_confused(commit):
    for repo in ("acme/teacher", "acme/base", "acme/teacher"):
        args = arguments("run", adapt=False, **QUICK)
        history = accumulate("acme/base", Teacher(repo, name="big"), args=args, **DATA).history
    assert [stage.teacher["repo"] for stage in history.stages[1:]] == ["acme/teacher", "acme/base"]


def test_a_result_is_pushed_with_the_runs_hub_settings(hub, commit):
    args = arguments("run", hub_token=TOKEN, hub_private_repo=True, **QUICK)
    result = accumulate("acme/base", [], args=args, **DATA)
    result.push_to_hub("me/hidden")
    result.push_to_hub("me/open", private=False)
    assert hub.repos["me/hidden"].private and not hub.repos["me/open"].private


def test_a_model_loaded_at_a_tag_has_that_tags_history_and_tokenizer(hub, commit, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    pushing = {"force": True, "push_to_hub": True, "hub_model_id": "me/one", **QUICK}
    first = accumulate("acme/base", "acme/teacher", args=arguments("one", **pushing), **DATA)
    wider = extend("me/one", args=arguments("two", **pushing, **BY_PAIR), **CORPORA)
    assert wider.tokenizer.get_vocab() != first.tokenizer.get_vocab()
    models = {tag: AutoModelForSeq2SeqLM.from_pretrained("me/one", revision=tag) for tag in ("stage-1", "main")}
    record, history = origin_of(models["stage-1"])
    assert record["revision"] == hub.repos["me/one"].tags["stage-1"]
    assert [stage.kind for stage in history.stages] == ["initial", "adapt"] and not history.lineage
    assert model_and_tokenizer(models["stage-1"])[1].get_vocab() == first.tokenizer.get_vocab()
    assert origin_of(models["main"]).history.accepted_teachers() == 1


@pytest.mark.parametrize("way", ["saved", "in memory"])
def test_a_trainers_stage_counts_in_the_next(hub, commit, way):
    data = {"train_dataset": pairs(0, 32)}
    first = KATrainer("acme/base", arguments("one", max_steps=2), teacher="acme/teacher", **data)
    first.train()
    first.save_model()
    student = "one" if way == "saved" else first.model
    second = KATrainer(student, arguments("one", max_steps=2), teacher="acme/base", **data)
    second.train()
    assert second.stage_facts["teacher_weight"] == pytest.approx(0.334, abs=1e-3)
    second.save_model(), second.save_model()
    assert History.load("one/history.json").accepted_teachers() == 2
    publish("one", "me/one", token=TOKEN)
    assert_credits(card_of(hub, "me/one"), commit)


def test_a_trainer_leaves_a_runs_history_alone(commit, caplog):
    accumulate("acme/base", [], args=arguments("run", **QUICK), **DATA)
    before = Path("run/history.json").read_bytes()
    with caplog.at_level(logging.WARNING):
        KATrainer("acme/base", arguments("run")).save_model()
    assert Path("run/history.json").read_bytes() == before and "a run's folder" in caplog.text


@pytest.mark.parametrize("way", ["saved", "in memory"])
def test_a_surgery_hands_on_what_its_base_model_came_with(hub, commit, tmp_path, monkeypatch, way):
    accumulate("acme/base", "acme/teacher", args=arguments("run", adapt=False, **QUICK), **DATA)
    model, tokenizer, _ = substitute_vocabulary("run/model", **CORPORA, output_dir="cut" if way == "saved" else None)
    monkeypatch.chdir(tmp_path / "base")  # from where "run/model" cannot be found
    if way == "saved":
        publish(tmp_path / "cut", "me/wider", token=TOKEN)
    else:
        args = arguments("wider", max_steps=2, hub_model_id="me/wider", hub_token=TOKEN, **BY_PAIR)
        trainer = KATrainer(model, args, train_dataset=CORPORA["new"], processing_class=tokenizer)
        trainer.train()
        trainer.push_to_hub()
    assert_credits(card := card_of(hub, "me/wider"), commit)
    assert "vocabulary-substitution" in card.data.tags


@pytest.mark.parametrize("start", ["run1", "run1/model", "run1/students/stage-1", "copy"])
def test_the_card_of_a_run_that_began_from_a_runs_folder_names_the_real_base(hub, commit, start):
    accumulate("acme/base", [], args=arguments("run1", **QUICK), **DATA)
    shutil.copytree("run1/model", "copy")
    accumulate(start, [], args=arguments("run2", **QUICK), **DATA).push_to_hub("me/two", token=TOKEN)

    card = card_of(hub, "me/two")
    assert "It was made from [acme/base](https://huggingface.co/acme/base) (licence: apache-2.0)." in card.text
    assert card.data.base_model == "acme/base"


def test_a_local_base_is_named_through_three_runs(hub, commit):
    for student, folder in (("base", "run1"), ("run1/model", "run2"), ("run2/model", "run3")):
        accumulate(student, [], args=arguments(folder, **QUICK), **DATA)
    publish("run3", "me/three", token=TOKEN)
    assert "It was made from base (licence" in card_of(hub, "me/three").text
