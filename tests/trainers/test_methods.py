"""The baselines and the variants of the loss, through the trainer and the stage loop."""

import pytest
import torch

from hf_ka import HfKaError, KATrainer, accumulate
from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.soft_targets.store import Store
from hf_ka.trainers.penalties import FisherPenalty
from tests.runs import arguments, assert_same_update, briefly_trained, corpora, same_weights
from tests.tiny import pairs, sentences


def test_the_fisher_information_is_that_of_stock_gradients(tmp_path, zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    penalty = FisherPenalty(model, build_corpus(pairs(0, 5), model.config, tokenizer, CorpusSettings("en-de")), 0)
    weight, squares, tokens = model.model.encoder.layers[0].fc1.weight, 0, 0
    for source, target in zip(sentences("en")[:5], sentences("de"), strict=False):
        batch = tokenizer(source, text_target=target, return_tensors="pt")
        tokens += (count := batch["labels"].numel())
        squares += torch.autograd.grad(model(**batch).loss * count, weight)[0].square().sum()
    assert penalty() == 0
    weight.data += 0.1
    torch.testing.assert_close(penalty(), squares / tokens * 0.01 / 2, rtol=1e-3, atol=0)


def test_ewc_is_distillation_held_near_the_start(tmp_path, zoo):
    start = model_and_tokenizer(zoo.student)[0]
    kd, free, held = (
        briefly_trained(tmp_path, zoo, zoo.good, **settings)
        for settings in ({"method": "kd"}, {"method": "ewc", "store_weight": 0}, {"method": "ewc", "store_weight": 50})
    )

    def moved(trainer):
        return sum((a - b).square().sum() for a, b in zip(trainer.model.parameters(), start.parameters(), strict=True))

    assert same_weights(kd.model, free.model) and moved(held) < moved(kd)
    assert held.state.log_history[-2]["loss_store"] > 0


def test_cl_nmt_keeps_the_proportions_of_the_output_rows(tmp_path, zoo):
    before = model_and_tokenizer(zoo.student)[0].lm_head.weight.norm(dim=1)

    def spread(**settings):
        after = briefly_trained(tmp_path, zoo, zoo.good, optim="adamw_torch", **settings).model.lm_head.weight.norm(
            dim=1
        )
        return (after / before)[before > 0].std()

    assert spread(method="cl-nmt") < 1e-5 < 1e-3 < spread(detector="trivial")


def test_an_ensemble_of_one_teacher_twice_is_distillation_from_it(tmp_path, zoo):
    kd = briefly_trained(tmp_path, zoo, zoo.good, method="kd", store="compact")
    assert_same_update(briefly_trained(tmp_path, zoo, [zoo.good, zoo.good], method="ensemble"), kd)
    assert not same_weights(briefly_trained(tmp_path, zoo, [zoo.foreign, zoo.good], method="ensemble").model, kd.model)
    assert_same_update(
        briefly_trained(tmp_path, zoo, [zoo.good, zoo.foreign], method="kd", learn_from="previous-teacher"), kd
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"detector": "sentence-ce"},
        {"detector": "token-entropy", "store": "compact"},
        {"divergence": "inverse-kl"},
        {"negatives": "shuffled-attached", "noise_samples": 2, "alpha": 3},
        {"store_from": "all"},
    ],
    ids=str,
)
def test_each_variant_reaches_the_loss_across_vocabularies(settings, tmp_path, zoo):
    shared = {name: value for name, value in settings.items() if name in ("store", "alpha")}
    plain, varied = (briefly_trained(tmp_path, zoo, zoo.foreign, **given) for given in (shared, settings))
    assert not same_weights(plain.model, varied.model)
    assert all(parameter.isfinite().all() for parameter in varied.model.parameters())


def test_the_loop_hands_on_earlier_teachers_and_students(tmp_path, zoo, monkeypatch):
    seen, real = [], KATrainer.train
    monkeypatch.setattr(KATrainer, "train", lambda t, **k: seen.append(t.resources) or real(t, **k))
    args = arguments(tmp_path, max_steps=3, guard=False, adapt=False, learn_from="all", store_from="students")
    accumulate(zoo.student, [zoo.foreign, zoo.good], args=args, **corpora(test=False))
    names = [[model.name for model in (*one.earlier_teachers, *one.earlier_students)] for one in seen]
    assert names == [[], [zoo.foreign, str(tmp_path / "students/stage-0")]]


@pytest.mark.parametrize(
    "settings, teachers, message",
    [
        ({"method": "auto"}, 1, "Use `accumulate`"),
        ({"control": True}, 1, "Use `accumulate`"),
        ({"lora_rank": 4}, 1, "get_peft_model"),
        ({}, 2, "one teacher"),
        ({"divergence": "inverse-kl", "store": "compact"}, 1, "whole distribution"),
        ({"detector": "soft"}, 1, "must be one of"),
    ],
)
def test_settings_that_cannot_work_are_named(settings, teachers, message, tmp_path, zoo):
    with pytest.raises(HfKaError, match=message):
        briefly_trained(tmp_path, zoo, [zoo.good] * teachers, **settings)


def test_tokens_that_a_detector_ignores_do_not_count_against_the_ratio(tmp_path, zoo):
    assert (
        briefly_trained(tmp_path, zoo, zoo.good, detector="hard-label", min_ratio=5).stage_facts["discarded_updates"]
        == 0
    )
    assert briefly_trained(tmp_path, zoo, zoo.student, min_ratio=50).stage_facts["discarded_updates"] == 4


def test_dropout_is_capped_while_training_only(tmp_path, zoo):
    one, other = (briefly_trained(tmp_path, zoo, None, max_dropout=0, seed=seed, data_seed=1) for seed in (1, 2))
    assert same_weights(one.model, other.model) and one.model.model.encoder.dropout == 0.1
    assert not same_weights(one.model, briefly_trained(tmp_path, zoo, None, seed=1, data_seed=1).model)


def test_a_lasting_store_is_filled_once(tmp_path, zoo, monkeypatch):
    settings = {"store": "compact", "store_dir": str(tmp_path / "kept")}
    first = briefly_trained(tmp_path / "one", zoo, zoo.good, **settings)
    monkeypatch.setattr(Store, "_records", None)
    assert same_weights(briefly_trained(tmp_path / "two", zoo, zoo.good, **settings).model, first.model)


@pytest.mark.parametrize("settings", [{"method": "ewc", "store_weight": 9}, {"method": "cl-nmt"}], ids=str)
def test_the_baselines_resume_in_mid_stage(settings, tmp_path, zoo):
    whole = briefly_trained(tmp_path, zoo, zoo.good, save_strategy="steps", save_steps=2, **settings)
    again = KATrainer(zoo.student, whole.args, train_dataset=pairs(0, 48), teacher=zoo.good)
    again.train(resume_from_checkpoint=str(tmp_path / "checkpoint-2"))
    assert same_weights(again.model, whole.model)
