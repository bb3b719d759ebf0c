"""What test_distributed.py starts under torchrun."""

import gc
import json
import sys
from pathlib import Path

from hf_ka import KATrainer
from hf_ka.cli.main import main
from hf_ka.models.loading import load_model, weights_digest
from hf_ka.soft_targets.store import Store
from tests.runs import arguments
from tests.tiny import pairs, tiny

STEP = {"optim": "sgd", "learning_rate": 0.5, "max_grad_norm": 0, "max_steps": 2, "save_strategy": "no"}
SETTINGS = {**STEP, "per_device_train_batch_size": 4, "store": "compact", "min_ratio": 0, "logging_steps": 1}


def updated(folder, teacher, **settings):
    model, tokenizer = tiny()
    args = arguments(folder, **{**SETTINGS, **settings})
    trainer = KATrainer(model, args, None, pairs(0, 16), None, tokenizer, teacher=teacher)
    trainer.train()
    return trainer


if __name__ == "__main__":
    gc.freeze()  # each stage collects garbage, and would walk through all that the imports made
    folder, plan = Path(sys.argv[1]), json.loads(sys.argv[2])
    sys.modules[Store.__module__]._SHARD_TOKENS = 60
    filled, fill = [], Store._records
    Store._records = lambda store, rows, *more: filled.extend(rows.tolist()) or fill(store, rows, *more)
    trainer = updated(folder / "step", plan["teacher"], ddp_backend="gloo")
    trainer.save_model()
    facts = {"filled": len(filled), "log": trainer.state.log_history[0]}
    facts["discarded"] = updated(
        folder / "r", plan["random"], ddp_backend="gloo", min_ratio=plan["r"], max_steps=1
    ).stage_facts["discarded_updates"]
    args = arguments(folder / "predict", ddp_backend="gloo", predict_with_generate=True, per_device_eval_batch_size=2)
    predictor = KATrainer(load_model(plan["teacher"]), args)
    predictions = predictor.predict(pairs(0, 7)).predictions.clip(0)
    facts["predictions"] = predictor.processing_class.batch_decode(predictions, skip_special_tokens=True)
    args = arguments(folder / "ewc", **SETTINGS, method="ewc", ddp_backend="gloo", ddp_find_unused_parameters=True)
    model, tokenizer = tiny(decoder_layerdrop=0.5)
    KATrainer(model, args, None, pairs(0, 16), None, tokenizer, teacher=plan["teacher"]).train()
    facts["ewc"] = weights_digest(model)
    facts["statuses"] = [main(words) for words in plan["commands"]]
    (folder / f"rank-{args.process_index}.json").write_text(json.dumps(facts))
