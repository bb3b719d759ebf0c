"""The settings that `auto` chooses, and which method a call means."""

import copy
import json
from dataclasses import replace

import pytest
import torch
import yaml
from transformers import HfArgumentParser

from hf_ka import HfKaError, KATrainingArguments
from hf_ka.cli.main import main
from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.run.settings import with_method
from hf_ka.steps.recipes import Measurements, arguments_for, beams_for
from hf_ka.trainers.defaults import DefaultNumber
from tests.runs import arguments, run, write_corpora
from tests.tiny import pairs


@pytest.fixture(scope="module")
def corpus(zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    return build_corpus(pairs(0, 100), model.config, tokenizer, CorpusSettings("en-de"))


def chosen(corpus, folder, size=1.0, unlabelled=0, **settings):
    args = arguments(folder, **{"learning_rate": DefaultNumber(1e-3), **settings})
    return arguments_for(Measurements(True, True, 0.9, size), args, corpus, unlabelled)


def method_of(args):
    return with_method(args).method


@pytest.mark.parametrize("epochs", [None, 1, 5, 20])
@pytest.mark.parametrize("size", [0.2, 1, 8, 100])
def test_a_stage_stays_within_twice_the_cost_of_ckd(corpus, tmp_path, size, epochs):
    args = chosen(corpus, tmp_path, size, **{"num_train_epochs": epochs} if epochs else {})
    cost = (1 + args.splices) * (3 * args.num_train_epochs + 1 + size) + 2 * size * args.splices
    assert cost <= 2 * (3 * (epochs or 5) + 1 + size)
    assert args.splices > 0 or size > 1


@pytest.mark.parametrize("size, student_weight, beams", [(1, 0.1, 4), (2, 0.39, 4), (1, 0.5, 1), (8, 0.1, 1)])
def test_beams_are_for_a_small_teacher_that_is_no_equal(size, student_weight, beams):
    assert beams_for(size, student_weight) == beams


def test_unlabelled_text_takes_the_place_of_splices(corpus, tmp_path):
    found = [chosen(corpus, tmp_path, unlabelled=lines) for lines in (0, 100, 1000)]
    assert [(args.splices, args.num_train_epochs) for args in found] == [(2, 2), (1, 2), (0, 2)]


@pytest.mark.parametrize(
    "name, value",
    [
        ("splices", 0),
        ("warmup_steps", 0),
        ("num_train_epochs", 5),
        ("learning_rate", 0),
        ("teacher_weight", 0),
        ("max_dropout", 0.3),
        ("max_tokens", 77),
    ],
)
def test_what_the_user_set_is_obeyed(corpus, tmp_path, name, value):
    assert getattr(chosen(corpus, tmp_path), name) != value
    assert getattr(chosen(corpus, tmp_path, **{name: value}), name) == value


@pytest.mark.parametrize(
    "setting",
    [
        {"alpha": 0.1},
        {"k_a": 1},
        {"k_b": 0},
        {"min_ratio": 0.1},
        {"lambda_schedule": "decaying"},
        {"detector": "trivial"},
        {"divergence": "kl"},
        {"negatives": "uniform"},
        {"noise_samples": 2},
        {"learn_from": "teachers"},
        {"store_from": "student"},
    ],
    ids=str,
)
def test_a_setting_of_ckd_means_ckd_even_at_its_default_value(tmp_path, setting):
    assert method_of(arguments(tmp_path, **setting)) == "ckd"
    assert method_of(arguments(tmp_path, method="auto", **setting)) == "auto"


def test_defaults_are_the_released_values_and_stay_unset_through_copies_and_parsers(tmp_path):
    args = arguments(tmp_path)
    (parsed,) = HfArgumentParser(KATrainingArguments).parse_args_into_dataclasses(["--output_dir", str(tmp_path)])
    assert [method_of(one) for one in (args, replace(args, seed=1), copy.deepcopy(args), parsed)] == ["auto"] * 4

    saved = yaml.safe_load(yaml.safe_dump(args.to_dict()))
    assert [saved[name] for name in ("alpha", "splices", "warmup_steps", "divergence")] == [0.1, 0, 0, "kl"]
    values = {"method": args.method, "epochs": args.num_train_epochs}
    assert yaml.safe_dump(values) == yaml.dump(values) == "epochs: 5.0\nmethod: ckd\n"
    torch.save(values, tmp_path / "values.pt")
    assert torch.load(tmp_path / "values.pt", weights_only=True) == values

    args.alpha = 0.1
    assert method_of(args) == "ckd"


def test_zeros_on_the_command_line(tmp_path, zoo):
    models = ["--student", zoo.student, "--teacher", zoo.good, "--output-dir", str(tmp_path / "run")]
    quick = ["--no-adapt", "--no-guard", "--screen-size=16", "--generation-max-length=40", "--logging-steps=1"]
    assert main(["accumulate", *models, *write_corpora(tmp_path), *quick, "--splices=0", "--warmup-steps=0"]) == 0

    stage = json.loads((tmp_path / "run/history.json").read_text())["stages"][1]
    assert stage["settings"]["recipe"] == "mixture" and "translations" not in stage["settings"]
    assert stage["log"][0]["learning_rate"] == stage["settings"]["learning_rate"]


def test_a_run_keeps_its_method_and_notices_a_zero_that_is_new(tmp_path, zoo):
    quick = {"adapt": False, "guard": False, "max_steps": 1}
    run(tmp_path / "kd", zoo.student, method="kd", **quick)
    assert run(tmp_path / "kd", zoo.student, [zoo.good], **quick).history.stages[1].settings["method"] == "kd"

    run(tmp_path / "auto", zoo.student, [zoo.good], **quick)
    with pytest.raises(HfKaError, match="was started otherwise.*splices"):
        run(tmp_path / "auto", zoo.student, splices=0, **quick)


def test_adapters_keep_their_own_rate(corpus, tmp_path):
    measured = Measurements(True, True, 0.9, 1.0, has_adapters=True)
    found = arguments(tmp_path, learning_rate=DefaultNumber(1e-3))
    assert arguments_for(measured, found, corpus, 0).learning_rate == 1e-3


def test_a_teacher_of_one_pair_in_four_gets_a_plain_stages_updates(corpus, tmp_path):
    args = arguments_for(Measurements(True, True, 0.9, 1.0, taught_share=0.25), arguments(tmp_path), corpus, 0)
    assert args.num_train_epochs * (1 + args.splices / 4) == pytest.approx(5)


@pytest.mark.parametrize(("student_weight", "rate"), [(0.1, 4e-3), (0.5, 2e-3)])
def test_a_student_that_is_the_teachers_equal_learns_at_a_gentler_rate(corpus, tmp_path, student_weight, rate):
    measured = Measurements(True, True, memorised=0.9, teacher_size=1.0, student_weight=student_weight)
    args = arguments(tmp_path, learning_rate=DefaultNumber(1e-3))
    assert arguments_for(measured, args, corpus, unlabelled=0).learning_rate == pytest.approx(rate)
