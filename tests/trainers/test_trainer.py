import json
import shutil

import pytest
import torch
from datasets import Dataset
from transformers import (
    AutoModelForSeq2SeqLM,
    DataCollatorForSeq2Seq,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
)

from hf_ka import HfKaError, KATrainer, Teacher
from hf_ka.losses import ka_loss
from hf_ka.models.codec import codec_for
from tests.runs import PLAIN_STEP, arguments, assert_close, same_weights, trained, weights
from tests.tiny import FAMILIES, pairs, save_tiny, sentences, tiny


def tokenised(model, tokenizer, stop=8):
    codec = codec_for(model.config, tokenizer, "en-de")
    ids = codec.encode_sources(sentences("en")[:stop])
    labels = codec.encode_targets(sentences("de")[:stop])
    return Dataset.from_dict({"input_ids": ids, "attention_mask": [[1] * len(row) for row in ids], "labels": labels})


@pytest.mark.parametrize(
    "family, tied", [(f, t) for f in FAMILIES for t in (True, False) if (f, t) != ("flan-t5", True)]
)
def test_updates_equal_the_oracles_on_every_family(tmp_path, family, tied):
    """Two steps, because in the first the student is its own store."""
    (model, tokenizer), (expected, _), (previous, _) = (tiny(family, tied=tied) for _ in range(3))
    teacher = tiny(family, 1, tied=tied)[0]
    settings = {
        **PLAIN_STEP,
        "max_tokens": 999,
        "max_steps": 2,
        "learning_rate": 0.3,
        "lr_scheduler_type": "constant",
        "logging_steps": 1,
    }
    options = {"teacher_weight": 0.4, "alpha": 0.6, "k_b": 2.0}
    trainer = trained(tmp_path, model, tokenizer, Teacher(teacher, tokenizer), store="exact", **settings, **options)

    batch = DataCollatorForSeq2Seq(tokenizer)(list(tokenised(expected, tokenizer)))
    for step in range(2):
        logits = (one(**batch).logits for one in (expected, teacher, previous))
        loss = ka_loss(*logits, batch["labels"], label_smoothing=0.1, **options)
        assert trainer.state.log_history[step]["loss"] == pytest.approx(loss.item(), abs=1e-4)
        expected.zero_grad()
        loss.backward()
        for name, parameter in expected.named_parameters():
            if parameter.grad is not None and not (family.startswith("marian") and "embed_positions" in name):
                parameter.data -= 0.3 * parameter.grad
    assert not same_weights(model, previous)
    assert_close(model, expected, 1e-4)
    log = trainer.state.log_history[1]
    assert 0 < log["beneficial_share"] < 1 and log["loss_store"] > 0


@pytest.mark.parametrize("store", ["live", "compact"])
def test_accumulation_does_not_change_the_update(tmp_path, zoo, store):
    models = []
    for size, steps in ((8, 1), (2, 4)):
        settings = {"per_device_train_batch_size": size, "gradient_accumulation_steps": steps, "store": store}
        models.append(trained(tmp_path, *tiny(), zoo.good, min_ratio=0, **PLAIN_STEP, **settings).model)
    assert_close(*models)
    assert not same_weights(models[0], tiny()[0])


def test_stores_agree(tmp_path, zoo):
    settings = {**PLAIN_STEP, "max_steps": 3, "learning_rate": 0.1}
    live, exact, compact = (
        trained(tmp_path, *tiny(), zoo.good, store=s, **settings).model for s in ("live", "exact", "compact")
    )
    assert_close(live, exact)
    moved = (live.lm_head.weight - tiny()[0].lm_head.weight).norm()
    assert (live.lm_head.weight - compact.lm_head.weight).norm() < 0.05 * moved
    assert not (tmp_path / "store").exists()


def test_a_discarded_update_moves_nothing(tmp_path, zoo):
    """Not through decay, and not through the momentum of an earlier update."""
    model, tokenizer = tiny()
    seen = []

    class Tighten(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            seen.append(weights(model))
            trainer._books._min_ratio = 1e9

    args = arguments(tmp_path, max_steps=3, weight_decay=0.1, save_strategy="no", logging_steps=1)
    trainer = KATrainer(model, args, None, pairs(0, 8), None, tokenizer, teacher=zoo.random, callbacks=[Tighten()])
    trainer.train()
    assert not same_weights(seen[0], tiny()[0]) and same_weights(seen[0], seen[2])
    assert trainer.stage_facts["discarded_updates"] == 2


def test_a_bad_teacher_has_every_update_discarded(tmp_path, zoo):
    trainer = trained(tmp_path, zoo.good, None, zoo.random, max_steps=2, save_strategy="no")
    assert same_weights(trainer.model, AutoModelForSeq2SeqLM.from_pretrained(zoo.good))


@pytest.mark.parametrize("step", [3, 4])
@pytest.mark.parametrize("settings", [{"store": "live", "per_device_train_batch_size": 4}, {"max_tokens": 72}])
def test_resuming_gives_the_same_weights(tmp_path, zoo, step, settings):
    settings = {**settings, "data": pairs(0, 16), "max_steps": 7, "save_steps": 1}
    whole = trained(tmp_path, zoo.student, None, zoo.good, **settings)
    for later in range(step + 2, 8):
        shutil.rmtree(tmp_path / f"checkpoint-{later}")
    (tmp_path / f"checkpoint-{step + 1}" / "optimizer.pt").write_bytes(b"torn")
    steps = []

    class Count(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            steps.append(state.global_step)

    for _ in range(2):  # the second time it is finished, and must take no further step
        again = trained(tmp_path, zoo.student, None, zoo.good, resume=True, callbacks=[Count()], **settings)
        assert same_weights(whole.model, again.model) and steps == list(range(step + 1, 8))
    with pytest.raises(HfKaError, match="student changed"):
        trained(tmp_path, zoo.good, None, zoo.good, resume=True, **settings)


def script_arguments(folder, **more):
    settings = {**PLAIN_STEP, "per_device_train_batch_size": 8, "use_cpu": True, "disable_tqdm": True, **more}
    return Seq2SeqTrainingArguments(str(folder), **settings)


def test_without_a_teacher_it_is_the_stock_trainer(tmp_path):
    models = []
    for kind in (Seq2SeqTrainer, KATrainer):
        model, tokenizer = tiny("t5")
        kind(
            model, script_arguments(tmp_path), DataCollatorForSeq2Seq(tokenizer, model), tokenised(model, tokenizer)
        ).train()
        models.append(model)
    assert_close(*models)


@pytest.mark.parametrize("teacher", ["good", "foreign"])
def test_a_scripts_tokenised_data_gives_the_same_update(tmp_path, zoo, teacher):
    teacher, (model, tokenizer) = getattr(zoo, teacher), tiny()
    data = tokenised(model, tokenizer).map(lambda row: {"labels": row["labels"] + [-100, -100], "note": "extra"})

    def collator(features):
        return DataCollatorForSeq2Seq(tokenizer, pad_to_multiple_of=8)(features)

    args = script_arguments(tmp_path, per_device_train_batch_size=4, gradient_accumulation_steps=2)
    trainer = KATrainer(model, args, collator, data, processing_class=tokenizer, teacher=teacher)
    assert len(next(iter(trainer.get_train_dataloader()))["labels"]) == 4
    trainer.train()
    assert_close(model, trained(tmp_path, *tiny(), teacher, label_smoothing_factor=0, store="live", **PLAIN_STEP).model)


@pytest.mark.parametrize("family", ["marian", "flan-t5", "m2m100"])
def test_the_saved_model_is_the_trained_one(tmp_path, family):
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(save_tiny(tmp_path / "in", family)), tiny(family)[1]
    configs = model.generation_config.to_dict(), model.config.use_cache
    args = arguments(
        tmp_path / "out", max_steps=2, predict_with_generate=True, hub_token="hf_secret", generation_max_length=30
    )
    trainer = KATrainer(model, args, None, pairs(0, 8), pairs(8, 15), tokenizer)
    trainer.train()
    assert {"eval_loss", "eval_bleu", "eval_chrf"} <= trainer.evaluate().keys()
    assert len(trainer.predict(pairs(8, 15)).predictions) == 7
    trainer.save_model()
    saved = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "out")
    assert same_weights(saved, model) and (model.generation_config.to_dict(), saved.config.use_cache) == configs
    assert "max_length" not in json.loads((tmp_path / "out/generation_config.json").read_text())
    assert not any(b"hf_secret" in file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())


def test_evaluation_loss_is_the_models_own(tmp_path):
    model, tokenizer = tiny()
    trainer = KATrainer(model, arguments(tmp_path), processing_class=tokenizer, eval_dataset=pairs(0, 8))
    expected = model(**DataCollatorForSeq2Seq(tokenizer)(list(tokenised(model, tokenizer)))).loss.item()
    assert trainer.evaluate()["eval_loss"] == pytest.approx(expected, abs=1e-5)
    assert trainer.evaluate(tokenised(model, tokenizer))["eval_loss"] == pytest.approx(expected, abs=1e-5)


def test_pairs_too_long_for_either_model_are_counted(tmp_path):
    rows = [*pairs(0, 4)["translation"], {"en": "the dog " * 40, "de": "Hund"}, {"en": "the dog " * 6, "de": "Hund"}]
    teacher = Teacher(*tiny(seed=1, max_position_embeddings=36))
    facts = trained(tmp_path, *tiny(), teacher, rows, store="compact", **PLAIN_STEP).stage_facts
    assert (facts["too_long"], facts["too_long_for_teacher"]) == (1, 1) and facts["coverage"] < 1


def test_activation_checkpointing_changes_nothing(tmp_path, zoo):
    assert_close(
        *(trained(tmp_path, *tiny(), zoo.good, activation_checkpointing=on, **PLAIN_STEP).model for on in (False, True))
    )


def test_lora_trains_the_adapters_alone(tmp_path, zoo):
    peft = pytest.importorskip("peft")
    model, tokenizer = tiny()
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["q_proj", "v_proj"]))
    before = weights(model)
    trainer = trained(tmp_path, model, tokenizer, zoo.good, max_steps=2, activation_checkpointing=True)
    changed = [name for name, value in weights(model).items() if not torch.equal(value, before[name])]
    assert changed and all("lora_" in name for name in changed)
    assert "eval_bleu" in trainer.evaluate(pairs(0, 4))


@pytest.mark.parametrize(
    "settings",
    [
        {"bf16": True},
        pytest.param({"bf16": True, "use_cpu": False}, marks=pytest.mark.cuda),
        pytest.param({"fp16": True, "use_cpu": False}, marks=pytest.mark.cuda),
    ],
)
def test_mixed_precision_learns(tmp_path, zoo, settings):
    trainer = trained(tmp_path, *tiny(), zoo.foreign, max_steps=20, learning_rate=1e-2, save_strategy="no", **settings)
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < 0.8 * losses[0] and trainer.model.dtype == torch.float32
    assert trainer.evaluate(pairs(0, 4))["eval_chrf"] > 0


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"method": "magic"}, "method must be one of"),
        ({"deepspeed": "config.json"}, "DeepSpeed"),
        ({"max_tokens": 99, "per_device_train_batch_size": 2}, "not both"),
    ],
)
def test_bad_settings(tmp_path, settings, message):
    with pytest.raises(HfKaError, match=message):
        arguments(tmp_path, **settings)
