"""A program written against a release keeps working: no name, keyword or flag goes."""

import json
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

import pytest

import hf_ka
from tests.fixtures.make_interface import flags_of, parameters_of
from tests.runs import arguments, corpora

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/interface-v1.json").read_text())
# Second names for --num-beams and --max-length that the manual never showed.
WITHDRAWN_FLAGS = {"--generation-num-beams", "--generation-max-length"}


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_is_there(name):
    assert attrgetter(name)(hf_ka) is not None


@pytest.mark.parametrize("name", RELEASED["parameters"])
def test_a_released_call_still_fits(name):
    before, now = RELEASED["parameters"][name], parameters_of(name)

    def of_kind(parameters, *kinds):
        return [one["name"] for one in parameters if one["kind"] in kinds]

    def required(parameters):
        return {one["name"] for one in parameters if one["required"] and not one["kind"].startswith("VAR")}

    positional, named = of_kind(before, "POSITIONAL_OR_KEYWORD"), ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")
    assert of_kind(now, "POSITIONAL_OR_KEYWORD")[: len(positional)] == positional
    assert set(of_kind(before, *named)) <= set(of_kind(now, *named))
    assert required(now) <= required(before)
    for kind in ("VAR_POSITIONAL", "VAR_KEYWORD"):
        assert len(of_kind(now, kind)) >= len(of_kind(before, kind))


@pytest.mark.parametrize("name", RELEASED["settings"])
def test_a_released_setting_takes_its_released_values(name, tmp_path):
    assert name in [item.name for item in fields(hf_ka.KATrainingArguments)]
    for choice in RELEASED["settings"][name]:
        assert getattr(arguments(tmp_path, **{name: choice}), name) == choice


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_has_its_released_flags(command):
    assert set(RELEASED["flags"][command]) - WITHDRAWN_FLAGS <= set(flags_of(command))


def test_results_have_their_released_attributes(tmp_path, zoo):
    args = arguments(tmp_path, max_steps=1, adapt=False, guard=False, control=True)
    result = hf_ka.accumulate(zoo.student, [zoo.good], args=args, **corpora())
    (screening,) = hf_ka.screen(zoo.student, [zoo.good], args=args, **corpora(test=False))
    stage = result.history.best
    released = [
        (result, "model tokenizer output_dir history upload_error push_to_hub"),
        (result.history, "stages best failed directions summary to_dict"),
        (stage, "kind status reason teacher screening settings dev test steps seconds log control comparisons"),
        (screening, "teacher verdict usable reason pairs score student_score transfer coverage beneficial"),
    ]
    for value, names in released:
        assert [name for name in names.split() if not hasattr(value, name)] == []

    # They were plain dicts and strings, which programs index, compare and dump.
    saved = json.loads((tmp_path / "history.json").read_text())["stages"][1]
    for name in ("kind", "status", "teacher", "screening", "settings", "dev", "test", "control", "comparisons"):
        assert json.loads(json.dumps(getattr(stage, name))) == saved[name] == getattr(stage, name)
    assert stage.dev["bleu"] == stage.dev["pairs"]["en-de"]["bleu"] == stage.dev.get("score")
    assert result.history.directions["en-de"]["target_lang"] == "de"
