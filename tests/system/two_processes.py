"""What test_distributed.py starts under torchrun."""

import gc
import json
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import torch
from transformers import TrainerCallback

from hf_ka import KATrainer, ranks
from hf_ka.cli.main import main
from hf_ka.models.loading import load_model, weights_digest
from hf_ka.soft_targets.store import Store
from hf_ka.trainers.new_rows import FasterNewRows, NewRows
from tests.runs import arguments
from tests.tiny import pairs, tiny

STEP = {"optim": "sgd", "learning_rate": 0.5, "max_grad_norm": 0, "max_steps": 2, "save_strategy": "no"}
SETTINGS = {**STEP, "per_device_train_batch_size": 4, "store": "compact", "min_ratio": 0, "logging_steps": 1}
SHARDED_FAMILIES = ("marian", "flan-t5", "m2m100")


def trainer_of(folder, teacher, family="marian", **settings):
    model, tokenizer = tiny(family, zero_pad_row=family == "marian")
    args = arguments(folder, **{**SETTINGS, **settings})
    trainer = KATrainer(model, args, None, pairs(0, 16), None, tokenizer, teacher=teacher)
    if family == "flan-t5":  # as after a surgery: every third row takes steps four times as long
        rows = NewRows(torch.arange(len(model.lm_head.weight)) % 3 == 1, size=20.0)
        trainer.add_callback(FasterNewRows({"lm_head.weight": rows}, lambda: trainer.bare(trainer.model_wrapped)))
    return trainer


def updated(folder, teacher, **settings):
    trainer = trainer_of(folder, teacher, **settings)
    trainer.train()
    return trainer


def sharded_steps(folder, teacher):
    """Eq. 10 on each family with tied or untied embeddings. Returns how much of a layer this process held."""
    held = []
    for family in SHARDED_FAMILIES:
        trainer = trainer_of(folder / family, teacher, family, fsdp=True, ddp_backend="gloo", max_grad_norm=0.1)
        trainer.add_callback(Watch(held))
        trainer.train()
        trainer.save_model()
    return held


class Watch(TrainerCallback):
    def __init__(self, held):
        self.held = held

    def on_step_end(self, *_, optimizer, **__):
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        self.held.append(sum(one.to_local().numel() for one in weights) / sum(one.numel() for one in weights))


def die_after_a_checkpoint():
    step = KATrainer.training_step

    def last_step(trainer, *given):
        if trainer.state.epoch > 1.2:
            os.kill(os.getpid(), signal.SIGKILL)
        return step(trainer, *given)

    KATrainer.training_step = last_step


def try_everything(folder, plan):
    trainer = trainer_of(folder / "step", plan["teacher"], ddp_backend="gloo")
    trainer.tokens_at_once = 20 if ranks.rank() else None  # so they make different numbers of passes
    # Small shards, so that both have some to fill. Only here: they change a store's rounding, and the run that
    # resumes in a new process would not have them.
    with (
        mock.patch("hf_ka.soft_targets.store._SHARD_TOKENS", 60),
        mock.patch.object(Store, "_records", autospec=True, side_effect=Store._records) as fill,
    ):
        trainer.train()
    trainer.save_model()
    facts = {"filled": sum(len(call.args[1]) for call in fill.call_args_list), "log": trainer.state.log_history[0]}
    facts["discarded"] = updated(
        folder / "r", plan["random"], ddp_backend="gloo", min_ratio=plan["r"], max_steps=1
    ).stage_facts["discarded_updates"]
    args = arguments(folder / "predict", ddp_backend="gloo", predict_with_generate=True, per_device_eval_batch_size=2)
    predictor = KATrainer(load_model(plan["teacher"]), args)
    predictions = predictor.predict(pairs(0, 7)).predictions.clip(0)
    facts["predictions"] = predictor.processing_class.batch_decode(predictions, skip_special_tokens=True)
    args = arguments(folder / "ewc", **SETTINGS, method="ewc", ddp_backend="gloo", activation_checkpointing=True)
    model, tokenizer = tiny(decoder_layerdrop=0.5)
    KATrainer(model, args, None, pairs(0, 16), None, tokenizer, teacher=plan["teacher"]).train()
    facts["ewc"] = weights_digest(model)
    facts["held"] = sharded_steps(folder, plan["teacher"])
    facts["statuses"] = [main(words) for words in plan["commands"]]
    (folder / f"rank-{args.process_index}.json").write_text(json.dumps(facts))

    die_after_a_checkpoint()
    main(plan["to kill"])


if __name__ == "__main__":
    gc.freeze()  # each stage collects garbage, and would walk through all that the imports made
    try_everything(Path(sys.argv[1]), json.loads(sys.argv[2]))
