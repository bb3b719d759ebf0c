"""The scripts and recipes in trainers/ and tokenization/, run as their headers say."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.models.loading import load_model, load_tokenizer
from tests.loopback import TOKEN
from tests.runs import same_weights
from tests.tiny import save_tiny, sentences

ROOT = Path(__file__).parents[1]
QUICK = "--max_steps 2 --use_cpu --generation_max_length 12 --output_dir out"
LANGUAGES = "--source_lang en --target_lang de"
PAIRS = "--old en-de train --new en-ru train"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny("student")
    save_tiny("teacher", seed=1)
    for lang in ("en", "de", "ru"):
        Path(f"train.{lang}").write_text("\n".join(sentences(lang)[:48]), encoding="utf-8")
        Path(f"dev.{lang}").write_text("\n".join(sentences(lang)[300:308]), encoding="utf-8")


@pytest.fixture
def run(monkeypatch):
    def run(script, flags):
        monkeypatch.setattr(sys, "argv", [script, *shlex.split(flags)])
        return runpy.run_path(str(ROOT / script), run_name="__main__")

    return run


@pytest.mark.parametrize(("script", "flags"), [("one_stage.py", "--dev dev"), ("migrate_seq2seq.py", "")])
def test_a_trainer_script_learns_from_its_teacher(run, script, flags):
    flags += f" --student student --teacher teacher --train train --logging_steps 1 {LANGUAGES} {QUICK}"
    trainer = run(f"trainers/{script}", flags)["trainer"]
    assert any(entry.get("loss_ckd") for entry in trainer.state.log_history)
    assert same_weights(load_model("out"), trainer.model) and not same_weights(load_model("student"), trainer.model)


def test_the_substitution_script_saves_a_model_with_the_new_language(run):
    trainer = run("tokenization/substitute.py", f"--model student {PAIRS} {QUICK}")["trainer"]
    before, after = load_tokenizer("student"), load_tokenizer("out")
    unknown = [one.unk_token_id in one(text_target=sentences("ru")[0])["input_ids"] for one in (before, after)]
    assert unknown == [True, False] and len(before) == len(after) and trainer.state.global_step == 2


@pytest.mark.parametrize(("steps", "pushed"), [(1, []), (60, ["me/adapted"])])
def test_the_adapting_script_publishes_only_a_better_model(run, hub, monkeypatch, steps, pushed):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    for name, rows in (("dev", slice(300, 330)), ("test", slice(330, 340)), ("old", slice(130, 300))):
        for lang in ("en", "de"):
            Path(f"{name}.{lang}").write_text("\n".join(sentences(lang)[rows]), encoding="utf-8")

    flags = f"--student student --train train --dev dev --test test --keep old --replay train {LANGUAGES} {QUICK}"
    flags += f" --repo me/adapted --max_steps {steps} --eval_steps {steps} --learning_rate 0.01"
    result = run("trainers/adapt_and_ship.py", flags)["result"]
    assert result.history.stages[1].keep and list(hub.repos) == pushed


def test_the_language_script_translates_with_the_new_pair(run, capsys):
    flags = f"--model student {PAIRS} --sentence 'the dog sees a tree.' {QUICK}"
    flags += " --max_steps 80 --eval_steps 80 --learning_rate 0.01"
    run("tokenization/add_language.py", flags)
    assert re.search("[\u0430-\u044f]", capsys.readouterr().out.splitlines()[-1])


def test_the_comparison_prints_each_strategy(run, capsys):
    run("tokenization/compare_strategies.py", f"--model student {PAIRS}")
    printed = capsys.readouterr().out
    assert all(f"strategy {name}" in printed for name in ("guarded", "entropy", "frequency", "expansion"))


@pytest.mark.parametrize(
    ("recipe", "command", "kinds"),
    [
        (
            "trainers/ka_paper.yaml",
            f"accumulate --student student --teacher teacher --train train --dev dev --screen_size 8 {LANGUAGES}",
            ["initial", "teacher"],
        ),
        (
            "tokenization/evs_paper.yaml",
            "extend --model student --old en-de=train --new en-ru=train --dev en-de=dev en-ru=dev",
            ["initial", "surgery", "extend"],
        ),
    ],
)
def test_every_setting_of_a_recipe_reaches_the_run(recipe, command, kinds):
    assert main([*f"{command} {QUICK}".split(), "--config", str(ROOT / recipe)]) == 0
    history = History.load("out/history.json")
    assert [stage.kind for stage in history.stages] == kinds and history.best.steps == 2
    wanted = yaml.safe_load((ROOT / recipe).read_text()) | {"max_steps": 2}
    wanted.pop("store", None)  # a history does not record it among the settings
    used = history.setup["settings"] | history.setup.get("surgery", {})
    assert {name: used[name] for name in wanted} == wanted
