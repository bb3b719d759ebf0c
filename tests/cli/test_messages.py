"""Mistakes in flags and in YAML get one message, and no message can steer the terminal."""

import logging
from importlib.util import find_spec

import pytest

from hf_ka.cli import inspect
from hf_ka.cli.config_file import apply_config
from hf_ka.cli.main import _parse, main
from tests.runs import write_corpora


def without(package, *values):
    return pytest.param(*values, marks=pytest.mark.skipif(bool(find_spec(package)), reason=f"{package} is installed"))


@pytest.mark.parametrize(
    "config, message",
    [
        without("wandb", "report_to: wandb", "--report-to wandb needs the wandb package"),
        without("bitsandbytes", "optim: adamw_bnb_8bit", "pip install -U bitsandbytes"),
        without("grokadamw", "optim: grokadamw", "pip install grokadamw"),
        ("report_to: [nowhere]", "not 'nowhere'"),
        ("seed: 99999999999", "seed must be from 0 to 4294967295"),
        ("data_seed: -1", "data_seed must be from 0"),
        ("student: [a]", "`student` in run.yaml takes a single value here, not ['a']"),
        ("monolingual: {a: b}", "`monolingual` in run.yaml takes a single value"),
        ("teacher: [[a]]", "`teacher` in run.yaml takes a single value"),
        ("teacher: {model: ./a, pairs: 5}", "'5' is not a language pair"),
        ("teacher: {model: ./a, prefix: [b]}", "`prefix` of `teacher` in run.yaml takes a single value"),
        ("alpha: [1, 2]", "`alpha` in run.yaml takes a single value"),
        ("seed: [1, 2]", "--seed takes a single value, and 2 is one too many"),
        ("encoding: 99", "'99' is not an encoding"),
        ("run_name: 2024-13-45", "not valid YAML"),
    ],
)
def test_a_wrong_setting_gets_one_message(tmp_path, monkeypatch, capsys, config, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.yaml").write_text(f"student: ./absent\n{config}")
    assert main(["accumulate", "--config", "run.yaml", "--output-dir", "run", *write_corpora(tmp_path)]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_yaml_values_become_what_the_flags_would_give(tmp_path):
    config = "model: 7\nencoding: 1252\nmax_swaps: '5'\nhold_old: 1\ncolumns: [1, 2]\nnew: {en-ru: data}\nold: a=b"
    (tmp_path / "run.yaml").write_text(config)
    from_file = _parse(["extend", "--config", str(tmp_path / "run.yaml")])
    apply_config(from_file)

    names = ["model", "encoding", "max_swaps", "hold_old", "columns", "new", "old"]
    assert [getattr(from_file, name) for name in names] == ["7", "1252", 5, 1.0, ["1", "2"], ["en-ru=data"], ["a=b"]]


def test_screen_takes_a_runs_yaml(tmp_path):
    (tmp_path / "run.yaml").write_text("target_monolingual: a\nreverse_model: b\npublic: true\nkeep: c")
    options = _parse(["screen", "--config", str(tmp_path / "run.yaml")])
    apply_config(options)
    assert options.trainer_flags == []


def test_control_characters_reach_neither_stream(monkeypatch, capsys):
    name = "a\x1b[2J\x9b\rb"

    def run(options):
        print(f"{name}\tc\nd")
        logging.getLogger("hf_ka.teachers").warning(name)
        raise OSError(name)

    monkeypatch.setattr(inspect, "run", run)
    assert main(["inspect", "corpus", "--source-lang", "en"]) == 1
    assert capsys.readouterr() == ("a [2J  b\tc\nd\n", "a [2J  b\nhf-ka: error: a [2J  b\n")

    with pytest.raises(SystemExit):
        main(["inspect", "corpus", "--source-lang", "en", name])
    assert "arguments: a [2J  b" in capsys.readouterr().err
