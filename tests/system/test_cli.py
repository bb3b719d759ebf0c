import io
import json
import subprocess
import sys

import pytest

from hf_ka.cli.main import COMMANDS, main
from tests.runs import write_corpora
from tests.tiny import save_tiny, sentences, tiny

SHORT = ["--num-train-epochs", "3", "--learning_rate=3e-3", "--screen-size", "16", "--generation-max-length", "40"]


def test_help_imports_nothing_heavy():
    script = f"""
import sys
from hf_ka.cli.main import main
for words in [[], *[[name] for name in {list(COMMANDS)}]]:
    try:
        main([*words, "--help"])
    except SystemExit as stop:
        assert stop.code == 0
assert not {{"torch", "transformers", "datasets"}} & set(sys.modules)
"""
    assert (
        "--min-ratio"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )


def test_accumulate_evaluate_translate(tmp_path, zoo, capsys, monkeypatch):
    run = str(tmp_path / "run")
    config = f"student: {zoo.student}\nalpha: 0.3\nk-a: 2\nadapt: false\nweight_decay: 1e-2\n"
    config += f"teacher:\n  - model: {zoo.good}\n    name: good\n"
    (tmp_path / "run.yaml").write_bytes(config.replace("\n", "\r\n").encode("utf-16"))
    words = ["accumulate", "--config", str(tmp_path / "run.yaml"), "--alpha", "0.2", "--output_dir", run]
    assert main([*words, *write_corpora(tmp_path), *SHORT]) == 0
    assert "AQG" in capsys.readouterr().out
    history = json.loads((tmp_path / "run/history.json").read_text())
    settings, stage = history["setup"]["settings"], history["stages"][1]
    assert [settings[name] for name in ("alpha", "k_a", "adapt", "weight_decay")] == [0.2, 2, False, 0.01]
    assert (stage["teacher"]["name"], stage["status"]) == ("good", "kept")

    assert main(["evaluate", "--model", run, "--test", str(tmp_path / "test"), "--json", "--output", f"{run}.de"]) == 0
    assert json.loads(capsys.readouterr().out)["bleu"] == stage["test"]["bleu"]
    first, second = (tmp_path / "run.de").read_text().splitlines()[:2]
    text = "\r\n\r\n".join(sentences("en")[330:332]).encode("utf-8-sig")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert main(["translate", "--model", run]) == 0
    assert capsys.readouterr().out == f"{first}\n\n{second}\n"


def test_a_failed_teacher_shows_in_the_exit_status(tmp_path, zoo, capsys):
    model, tokenizer = tiny()
    model.lm_head.weight.data[3] = float("nan")
    model.save_pretrained(tmp_path / "nan"), tokenizer.save_pretrained(tmp_path / "nan")
    words = [
        "--student",
        zoo.student,
        "--teacher",
        str(tmp_path / "nan"),
        "--teacher-option",
        "name=sick",
        "--no-adapt",
    ]
    assert main(["accumulate", *words, "--output-dir", str(tmp_path / "run"), *write_corpora(tmp_path), *SHORT]) == 3
    assert "sick returns NaN" in capsys.readouterr().out


def test_monolingual_text_and_a_control(tmp_path, zoo, capsys):
    (tmp_path / "more.txt").write_bytes("\r\n".join(sentences("en")[200:260]).encode("utf-16"))
    words = ["--student", zoo.student, "--teacher", zoo.good, "--monolingual", str(tmp_path / "more.txt"), "--control"]
    words += ["--no-adapt", "--splices=0", "--output-dir", str(tmp_path / "run")]
    assert main(["accumulate", *words, *write_corpora(tmp_path), *SHORT]) == 0
    stage = json.loads((tmp_path / "run/history.json").read_text())["stages"][1]
    assert sum(stage["settings"]["translations"].values()) == 60
    assert stage["control"]["steps"] == stage["steps"] and "against its control (p = " in capsys.readouterr().out


def test_screen(tmp_path, zoo, capsys):
    flags = write_corpora(tmp_path)
    words = ["--student", zoo.student, "--teacher", zoo.random, zoo.foreign, "--screen-size", "16", "--tokens", "1"]
    assert main(["screen", *words, *flags[:4], *flags[6:]]) == 0
    out = capsys.readouterr().out
    assert out.index("useful") < out.index("useless") and "Teacher's candidates" in out


def test_screen_shows_tokens_in_the_chosen_script(tmp_path, capsys):
    model, flags = save_tiny(tmp_path / "nllb", "nllb"), write_corpora(tmp_path)
    words = ["--student", model, "--target-code", "zho_Hant", "--teacher", model]
    words += ["--teacher-option", "target_code=zho_Hant", "--source-lang", "en", "--target-lang", "zh"]
    words += ["--allow-new-direction"]  # the toy text is German
    files = f"{flags[1]}.en,{flags[1]}.de"
    assert main(["screen", *words, "--train", files, "--screen-size", "8", "--tokens", "1"]) == 0
    assert "\nzho_Hant " in capsys.readouterr().out


@pytest.mark.parametrize(
    "words, message",
    [
        (["--learnig-rate", "1"], "Did you mean --learning-rate?"),
        (["--alpha", "much"], "invalid float value: 'much'"),
        (["--store", "big"], "invalid choice"),
        (["--config", "nowhere.yaml"], "no config file nowhere.yaml"),
        (["--teacher", "./a/b/c"], "./a/b/c cannot be loaded"),
        (["--test", "en-fr=./a/b/c"], "a/b/c"),
        (["--teacher", "a/b", "--teacher-option", "trust_remote_code=never"], "true or false, not the text 'never'"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, zoo, capsys, words, message):
    base = ["accumulate", "--student", zoo.student, "--output-dir", str(tmp_path / "run"), *write_corpora(tmp_path)]
    capsys.readouterr()
    assert main([*base, *words]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1] and not (tmp_path / "run").exists()
