"""`KATrainer` as scripts use the stock class, and beside it."""

import itertools

import numpy as np
import pytest
import torch
import transformers as tf

from hf_ka import HfKaError, KATrainer
from hf_ka.trainers.bookkeeping import Diverged
from hf_ka.trainers.checkpoints import read_seal
from tests.runs import PLAIN_STEP, arguments, assert_close, same_weights, trained, weights
from tests.tiny import pairs, sentences, tiny


def rows_of(tokenizer, stop=8, **padding):
    """Tokenised as the stock translation script does it."""

    def tokenise(row):
        source, target = row["translation"]["en"], row["translation"]["de"]
        encoded = tokenizer(source, text_target=target, **padding)
        encoded["labels"] = [-100 if token == tokenizer.pad_token_id else token for token in encoded["labels"]]
        return encoded

    return pairs(0, stop).map(tokenise, remove_columns="translation")


def script_arguments(folder, **more):
    settings = {"per_device_train_batch_size": 8, "per_device_eval_batch_size": 4, "use_cpu": True, **PLAIN_STEP}
    return tf.Seq2SeqTrainingArguments(str(folder), disable_tqdm=True, **settings | more)


def label_length(prediction):
    return {"length": float((prediction.label_ids != -100).sum())}


GENERATING = {"predict_with_generate": True, "generation_max_length": 12}
SHORT = tf.GenerationConfig(max_length=9, decoder_start_token_id=0)
EACH_STEP = {"eval_strategy": "steps", "eval_steps": 1, "save_strategy": "steps", "save_steps": 1}
OPTIONS = {
    "epochs": {"max_steps": -1, "num_train_epochs": 2, "eval_strategy": "epoch", "logging_strategy": "epoch"},
    "best model": {**EACH_STEP, "load_best_model_at_end": True, "save_total_limit": 1, "save_only_model": True},
    "beams": {**GENERATING, "generation_num_beams": 2, "eval_on_start": True, "eval_accumulation_steps": 1},
    "generation config": {"predict_with_generate": True, "generation_config": SHORT},
    "schedule": {"optim": "adafactor", "warmup_steps": 1, "lr_scheduler_type": "cosine", "weight_decay": 0.1},
    "clipping": {"max_grad_norm": 0.1, "logging_first_step": True, "logging_steps": 2},
    "batch size": {"remove_unused_columns": False, "auto_find_batch_size": True, "dataloader_drop_last": True},
    "by length": {"train_sampling_strategy": "group_by_length", "per_device_eval_batch_size": 8},
    "counting": {"include_num_input_tokens_seen": "non_padding", "skip_memory_metrics": True, "logging_steps": 1},
    "inputs": {**GENERATING, "include_for_metrics": ["inputs", "loss"], "eval_do_concat_batches": True},
    "checkpointing": {"gradient_checkpointing": True, "sortish_sampler": True, **GENERATING},
    "plateau": {**EACH_STEP, "save_strategy": "best", "metric_for_best_model": "loss",
                "lr_scheduler_type": "reduce_lr_on_plateau"},
}  # fmt: skip


@pytest.mark.parametrize("name", OPTIONS)
def test_a_script_gets_the_same_with_only_the_class_changed(tmp_path, name):
    results = []
    for kind in (tf.Seq2SeqTrainer, KATrainer):
        model, tokenizer = tiny("t5")
        rows = rows_of(tokenizer)
        args = script_arguments(tmp_path / kind.__name__, **{"max_steps": 3, "learning_rate": 0.05, **OPTIONS[name]})
        collator = tf.DataCollatorForSeq2Seq(tokenizer, model, pad_to_multiple_of=8)
        trainer = kind(model, args, collator, rows, rows, tokenizer, compute_metrics=label_length)

        metrics = trainer.train(resume_from_checkpoint=None).metrics
        trainer.save_model()
        trainer.save_metrics("train", metrics)
        trainer.save_state()
        metrics |= trainer.evaluate(metric_key_prefix="final")
        predicted = trainer.predict(rows, metric_key_prefix="predict")
        if args.predict_with_generate:
            metrics["ids"] = np.where(predicted.predictions == -100, 0, predicted.predictions).sum()

        steady = {
            key: value for key, value in metrics.items() if not key.endswith(("runtime", "second", "flos", "time"))
        }
        logged = [(entry["step"], entry.get("loss"), entry.get("eval_loss")) for entry in trainer.state.log_history]
        files = {path.name for path in (tmp_path / kind.__name__).iterdir()} - {"history.json"}
        results.append((model, steady, [value or 0 for entry in logged for value in entry], files))

    (stock_model, stock_metrics, stock_log, stock_files), (model, metrics, log, files) = results
    assert_close(model, stock_model, 1e-4)
    assert metrics == pytest.approx(stock_metrics, abs=1e-3)
    assert log == pytest.approx(stock_log, abs=1e-3) and files == stock_files


@pytest.mark.parametrize("collator", [tf.default_data_collator, tf.DefaultDataCollator()])
def test_padded_rows_with_the_default_collator(tmp_path, collator):
    models = []
    for kind in (tf.Seq2SeqTrainer, KATrainer):
        model, tokenizer = tiny("t5")
        rows = rows_of(tokenizer, padding="max_length", max_length=40)
        kind(model, script_arguments(tmp_path), collator, rows, processing_class=tokenizer).train()
        models.append(model)
    assert_close(*models)


class Endless(torch.utils.data.IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return itertools.cycle(self.rows.with_format("torch"))


def test_a_stream_gives_the_rows_that_max_steps_needs(tmp_path, zoo):
    settings = {**PLAIN_STEP, "max_steps": 2, "per_device_train_batch_size": 4}
    expected = trained(tmp_path, *tiny(), zoo.good, pairs(0, 8), **settings)

    rows = rows_of(tiny()[1], stop=20)
    for stream in (pairs(0, 20).to_iterable_dataset(), rows.to_iterable_dataset(), Endless(rows)):
        assert_close(trained(tmp_path, *tiny(), zoo.good, stream, **settings).model, expected.model)
    assert expected.evaluate(rows.to_iterable_dataset())["eval_loss"] == expected.evaluate(rows)["eval_loss"]
    with pytest.raises(HfKaError, match="set max_steps"):
        trained(tmp_path, *tiny(), None, Endless(rows))


def test_predictions_can_be_decoded_as_they_are(tmp_path, zoo):
    tokenizer = tiny()[1]
    decoded = []

    def compute_metrics(prediction):
        decoded.append(tokenizer.batch_decode(prediction.predictions, skip_special_tokens=True))
        return {"least": prediction.predictions.min()}

    args = script_arguments(tmp_path, predict_with_generate=True, generation_max_length=40)
    output = KATrainer(zoo.good, args, compute_metrics=compute_metrics).predict(rows_of(tokenizer), max_new_tokens=40)
    assert output.metrics["test_least"] == output.predictions.min() == 0
    assert decoded == [sentences("de")[:8]]


@pytest.mark.parametrize("direction, measure", [("minimize", "eval_loss"), ("maximize", "eval_score")])
def test_a_search_trains_each_trial_as_a_lone_training_would(tmp_path, zoo, direction, measure):
    optuna = pytest.importorskip("optuna")
    grid = {"learning_rate": [1e-2], "teacher_weight": [0.1, 0.9], "per_device_train_batch_size": [4]}
    settings = {"max_steps": 2, "save_steps": 2, "min_ratio": 0}

    def student():
        return tf.AutoModelForSeq2SeqLM.from_pretrained(zoo.student)

    args = arguments(tmp_path, **settings)
    trainer = KATrainer(None, args, None, pairs(0, 8), pairs(8, 12), model_init=student, teacher=zoo.good)
    best = trainer.hyperparameter_search(
        lambda trial: {name: trial.suggest_categorical(name, values) for name, values in grid.items()},
        n_trials=2,
        direction=direction,
        backend="optuna",
        sampler=optuna.samplers.GridSampler(grid),
    )

    checkpoint = tmp_path / f"run-{best.run_id}" / "checkpoint-2"
    alone = trained(tmp_path / "alone", zoo.student, None, zoo.good, **settings, **best.hyperparameters)
    assert best.objective == alone.evaluate(pairs(8, 12))[measure] and read_seal(checkpoint)
    assert same_weights(tf.AutoModelForSeq2SeqLM.from_pretrained(checkpoint), alone.model)
    others = [tf.AutoModelForSeq2SeqLM.from_pretrained(one) for one in tmp_path.glob("run-*/checkpoint-2")]
    assert not same_weights(*others) and not any(same_weights(one, student()) for one in others)


def test_the_model_card_names_the_teacher(tmp_path, zoo):
    trainer = trained(tmp_path, zoo.student, None, {"model": zoo.good, "name": "house-system"}, **PLAIN_STEP)
    trainer.create_model_card(finetuned_from="anything", tasks="translation")
    card = (tmp_path / "README.md").read_text("utf-8")
    assert "house-system" in card and "pipeline_tag: translation" in card and zoo.student not in card


def overflowing(folder, bad_steps):
    """A trainer with fp16's loss scaler, here on the CPU, and the weights after each of its steps."""
    model, tokenizer = tiny()
    seen = []

    class Watch(tf.TrainerCallback):
        def on_step_end(self, *_, **__):
            seen.append(weights(model))

    def overflow(module, inputs, output):
        return output * torch.inf if len(seen) in bad_steps else output

    model.model.decoder.layers[0].fc2.register_forward_hook(overflow)
    args = arguments(folder, max_steps=13, save_strategy="no")
    trainer = KATrainer(model, args, None, pairs(0, 8), None, tokenizer, callbacks=[Watch()])
    scaler = trainer.accelerator.scaler = torch.amp.GradScaler("cpu")
    trainer.accelerator.unscale_gradients = lambda: scaler.unscale_(trainer.optimizer.optimizer)
    return trainer, seen


def test_one_overflow_in_fp16_skips_an_update(tmp_path):
    trainer, seen = overflowing(tmp_path, bad_steps=[1])
    trainer.train()
    assert same_weights(seen[0], seen[1]) and not same_weights(seen[1], seen[2])
    assert all(tensor.isfinite().all() for tensor in seen[-1].values())


def test_lasting_overflow_ends_the_training(tmp_path):
    trainer, _ = overflowing(tmp_path, bad_steps=range(1, 99))
    with pytest.raises(Diverged, match="keeps overflowing"):
        trainer.train()


@pytest.mark.parametrize("family, codes", [("nllb", ("fra_Latn", "deu_Latn")), ("m2m100", ("fr", "de"))])
def test_a_saved_model_translates_its_direction_with_no_codes_set(tmp_path, family, codes):
    model, tokenizer = tiny(family)
    before = tokenizer.src_lang
    trained(tmp_path, model, tokenizer, None, {"fr-de": pairs(0, 8, source="fr")}, **PLAIN_STEP).save_model()
    assert tokenizer.src_lang == before and model.generation_config.forced_bos_token_id is None

    tokenizer.src_lang, tokenizer.tgt_lang = codes
    expected = tokenizer(sentences("fr")[0], text_target=sentences("de")[0])
    inputs = tf.AutoTokenizer.from_pretrained(tmp_path)(sentences("fr")[0], return_tensors="pt")
    output = tf.AutoModelForSeq2SeqLM.from_pretrained(tmp_path).generate(**inputs, max_length=5)
    assert inputs["input_ids"][0].tolist() == expected["input_ids"] and output[0, 1] == expected["labels"][0]
