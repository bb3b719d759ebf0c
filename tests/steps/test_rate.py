"""The search for a learning rate."""

import json
import math
import random

import pytest
import torch

from hf_ka import accumulate
from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.evaluation.forcing import mean_loss
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.steps import adapt, rate
from hf_ka.steps.rate import best_rate
from tests.runs import arguments, same_weights
from tests.tiny import pairs, sentences

SETTINGS = {"max_steps": 100, "eval_steps": 100, "max_tokens": 64, "guard": False}
TEXT = {"train_dataset": pairs(0, 96), "eval_dataset": pairs(300, 330)}


def walk(losses, untrained=5.0):
    tried = []
    found = best_rate(1e-3, untrained, lambda one: tried.append(one) or losses[one])
    return found, tried


def test_the_walk_goes_the_way_that_the_loss_falls():
    assert walk({1e-3: 4, 3e-4: 4.5, 3e-3: 4.2}) == (1e-3, [1e-3, 3e-4, 3e-3])
    assert walk({1e-3: 6, 3e-4: 4.5, 1e-4: 4, 3e-5: 3.9}) == (1e-4, [1e-3, 3e-4, 1e-4, 3e-5])
    assert walk({1e-3: 4, 3e-4: 4.5, 3e-3: 3, 1e-2: 9}) == (3e-3, [1e-3, 3e-4, 3e-3, 1e-2])


def test_a_near_tie_stays_with_the_first_rate():
    assert walk({1e-3: 4, 3e-4: 3.7, 3e-3: 3.95})[0] == 1e-3


def test_a_rate_that_diverges_is_left():
    assert walk({1e-3: math.inf, 3e-4: math.inf, 1e-4: 4, 3e-5: 4.5})[0] == 1e-4


def test_text_that_teaches_nothing_gets_the_highest_rate_that_does_no_harm():
    assert walk({1e-3: 5.2, 3e-4: 5.05, 3e-3: 6})[0] == 1e-3
    assert walk({1e-3: 9, 3e-4: 6, 1e-4: 5.1, 3e-5: 5})[0] == 1e-4


def test_no_losses_take_more_than_four_trials():
    draw = random.Random(0)
    for _ in range(500):
        losses = {one: draw.choice([math.inf, draw.uniform(1, 9)]) for one in (3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2)}
        found, tried = walk(losses)
        assert found in tried and len(tried) <= 4


def test_the_mean_loss_is_that_of_stock_transformers(zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    corpus = build_corpus(pairs(0, 9), model.config, tokenizer, CorpusSettings("en-de"))
    batch = tokenizer(sentences("en")[:9], text_target=sentences("de")[:9], padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    assert mean_loss(model, corpus.sources, corpus.labels) == pytest.approx(model.eval()(**batch).loss.item(), rel=1e-4)


def test_the_rate_is_recorded_survives_a_kill_and_serves_the_next_round(tmp_path, zoo, monkeypatch):
    def run(folder, student=zoo.student, text=TEXT, **settings):
        return accumulate(student, args=arguments(tmp_path / folder, **SETTINGS, **settings), **text)

    def kill(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(adapt, "train", kill)
        run("found")
    search = json.loads((tmp_path / "found/history.json").read_text())["rounds"][0]["rate_search"]
    assert f"{search['rate']:g}" in search["trials"] and search["steps"] * len(search["trials"]) <= 20

    monkeypatch.setattr(rate, "_search", kill)
    resumed = run("found")
    assert same_weights(resumed.model, run("given", learning_rate=search["rate"]).model)

    later = run("found", str(tmp_path / "found"), {"train_dataset": pairs(96, 200)}).history
    assert later.round.number == 2 and later.stages[-1].settings["learning_rate"] == search["rate"]


def test_a_model_with_smaller_weights_gets_a_lower_rate(tmp_path, zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    with torch.no_grad():  # the same function
        for module in model.modules():
            if hasattr(module, "v_proj"):
                module.v_proj.weight /= 300
                module.v_proj.bias /= 300
                module.out_proj.weight *= 300
    args = arguments(tmp_path, **SETTINGS)
    history = accumulate(model, tokenizer=tokenizer, args=args, **TEXT).history
    assert history.stages[1].settings["learning_rate"] <= 1e-4


def test_a_t5_that_may_forget_has_relative_rates_unless_the_user_sets_a_rate(tmp_path, zoo):
    def trained(name, **settings):
        args = arguments(tmp_path / name, max_steps=2, guard=False, **settings)
        return accumulate(zoo.foreign, args=args, **TEXT).model

    by_default = trained("default")
    assert same_weights(by_default, trained("relative", learning_rate=3e-3, relative_rates=True))
    assert not same_weights(by_default, trained("plain", learning_rate=3e-3))

    protected = accumulate(zoo.foreign, args=arguments(tmp_path / "protected", max_steps=2), **TEXT)
    assert protected.history.stages[1].settings["learning_rate"] == 1e-3  # the formula's plain rate
