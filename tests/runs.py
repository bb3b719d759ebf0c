"""Small runs on the toy grammar, for tests of the trainer and the stage loop."""

import torch

from hf_ka import KATrainer, KATrainingArguments
from tests.tiny import pairs, tiny


def arguments(folder, **settings):
    defaults = {"source_lang": "en", "target_lang": "de", "use_cpu": True, "disable_tqdm": True, "screen_size": 16}
    return KATrainingArguments(str(folder), **{**defaults, "generation_max_length": 40, **settings})


def weights(model):
    return {name: tensor.detach().clone() for name, tensor in model.state_dict().items()}


def same_weights(one, other):
    one, other = (side if isinstance(side, dict) else weights(side) for side in (one, other))
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def train_tiny(folder, family="marian", *, steps, seed=0, data=None, **options):
    """A tiny model that has had `steps` updates on the toy grammar, saved in `folder`."""
    model, tokenizer = tiny(family, seed, **options)
    settings = {
        "learning_rate": 1e-2,
        "per_device_train_batch_size": 16,
        "save_strategy": "no",
        "logging_strategy": "no",
    }
    args = arguments(folder, max_steps=steps, warmup_steps=5, **settings)
    trainer = KATrainer(model, args, train_dataset=data or pairs(0, 300), processing_class=tokenizer)
    trainer.train()
    trainer.save_model()
    return str(folder)
