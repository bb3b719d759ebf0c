"""`--help` opens with an example and the main flags, and lists every other flag once, under a heading."""

import argparse
import re
import shlex
from dataclasses import fields
from importlib import import_module

import pytest

from hf_ka.cli.config_file import apply_config
from hf_ka.cli.main import COMMANDS, _parse, main
from hf_ka.cli.settings import training_arguments
from hf_ka.trainers.options import KAOptions

COLUMNS = 80
MOST_MAIN_FLAGS = 10


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(COLUMNS))

    def show(*words):
        with pytest.raises(SystemExit) as stop:
            main([*words, "--help"])
        assert stop.value.code == 0
        return capsys.readouterr().out

    return show


def actions_of(command):
    parser = argparse.ArgumentParser(add_help=False)
    import_module(f"hf_ka.cli.{command}").add_arguments(parser)
    return parser._actions


def sections(text):
    """The lines under each heading, without the note that may stand before its flags."""
    found = re.findall(r"^(\S.*):\n((?:(?:  .*)?\n)+)", text, re.MULTILINE)
    return {title: body.strip("\n").split("\n\n")[-1] for title, body in found}


def rows(text):
    """Each flag or argument as it is listed, with its text."""
    bodies = [body for title, body in sections(text).items() if title != "example"]
    return [" ".join(row.split()) for body in bodies for row in re.split(r"\n(?=  \S)", body)]


def names_in(row):
    """Both of `--test CORPUS [CORPUS ...], --data CORPUS [CORPUS ...] The pairs to score on`."""
    other = re.match(r"\S+(?: [^a-z,]+)?, (--\S+)", row)
    return [row.split()[0].rstrip(","), *(other.groups() if other else [])]


def row_of(flag, text):
    (row,) = [row for row in rows(text) if flag in names_in(row)]
    return row


def example_in(text):
    return shlex.split(sections(text)["example"].replace("\\\n", ""))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_listed_once_in_a_named_group(help_of, command):
    text = help_of(command)
    actions = actions_of(command)

    accepted = [name for one in actions for name in one.option_strings or [one.metavar or one.dest.upper()]]
    listed = [name for row in rows(text) for name in names_in(row)]
    assert sorted(listed) == sorted(accepted)
    assert not {"options", "positional arguments"} & set(sections(text)), "Add the flag to a named group."
    assert [action.dest for action in actions if not action.help] == []


@pytest.mark.parametrize("option", fields(KAOptions), ids=lambda option: option.name)
def test_a_setting_gives_its_choices_and_its_default(help_of, option):
    row = row_of(f"--{option.name.replace('_', '-')}", help_of("accumulate"))

    assert set(option.metadata.get("choices", [])) <= set(re.findall(r"[\w-]+", row))
    assert row.count("Default: ") == (0 if option.name in ("source_lang", "target_lang", "metric_command") else 1)


@pytest.mark.parametrize(
    "flag, default",
    [("--method", "auto,"), ("--k-a", "1."), ("--tolerance", "0.5."), ("--guard", "true."), ("--store", "auto.")],
)
def test_the_default_shown_is_the_commands(help_of, flag, default):
    assert f"Default: {default}" in row_of(flag, help_of("accumulate"))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_default_that_argparse_holds_is_shown(help_of, command):
    text = help_of(command)
    for action in actions_of(command):
        if action.nargs != 0 and action.default is not None:
            assert str(action.default) in row_of(action.option_strings[0], text)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_opens_with_the_usage_an_example_and_the_main_flags(help_of, command):
    text = help_of(command)
    usage, _purpose, example, flags = text.split("\n\n")[:4]

    assert re.fullmatch(f"usage: hf-ka {command} .*", usage)
    assert example.startswith("example:\n")
    assert flags.startswith("flags:\n" if command in ("demo", "rollback", "push", "forget") else "main flags:\n")
    assert len(rows(flags + "\n")) <= MOST_MAIN_FLAGS
    assert max(map(len, text.splitlines())) <= COLUMNS


@pytest.mark.parametrize("command", COMMANDS)
def test_an_example_parses_and_needs_only_main_flags(help_of, command):
    text = help_of(command)
    program, *words = example_in(text)

    options = _parse(words)
    assert (program, options.command, options.trainer_flags) == ("hf-ka", command, [])

    main_rows = rows(text.split("\n\n")[3] + "\n")
    main_flags = {name for row in main_rows for name in names_in(row)}
    assert {word for word in words if word.startswith("--")} <= main_flags


@pytest.mark.parametrize("command", ["accumulate", "extend", "screen"])
def test_the_trainers_flags_are_named_once(help_of, command):
    assert help_of(command).count("Seq2SeqTrainingArguments") == 1


@pytest.mark.parametrize("command", ["accumulate", "extend"])
def test_epochs_and_learning_rate_are_main_flags(help_of, command, tmp_path):
    main_flags = sections(help_of(command))["main flags"]
    assert "--num-train-epochs" in main_flags and "--learning-rate" in main_flags

    (tmp_path / "run.yaml").write_text("num_train_epochs: 7\nlearning_rate: 0.5")
    options = _parse([command, "--config", str(tmp_path / "run.yaml"), "--learning_rate=3e-3", "--use-cpu"])
    apply_config(options)
    args = training_arguments(options)
    assert (args.num_train_epochs, args.learning_rate) == (7, 3e-3)


def test_the_papers_variants_come_last(help_of):
    last = help_of("accumulate").split("\n\n")[-1]

    assert last.startswith("the paper's variants:\n")
    variants = ["--detector", "--divergence", "--negatives", "--noise-samples", "--learn-from", "--store-from"]
    assert [row.split()[0] for row in rows(last)] == variants


def test_the_overview_lists_every_command(help_of):
    text = help_of()

    assert max(map(len, text.splitlines())) <= COLUMNS
    assert re.findall(r"^    (\w+)", sections(text)["commands"], re.MULTILINE) == list(COMMANDS)
    assert _parse(example_in(text)[1:]).trainer_flags == []


def test_a_mistake_gets_the_short_usage(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["evaluate", "--model", "run"])

    usage, message = capsys.readouterr().err.splitlines()
    assert (stop.value.code, usage) == (2, "usage: hf-ka evaluate --model MODEL --test CORPUS [FLAGS]")
    assert "--test" in message
