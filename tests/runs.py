"""Small runs on the toy grammar, for tests of the trainer and the stage loop."""

from functools import cached_property
from pathlib import Path
from unittest import mock

import sacrebleu
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_ka import KATrainer, KATrainingArguments, accumulate, substitute_vocabulary
from hf_ka.trainers.supervision import Supervision
from tests.tiny import pairs, save_tiny, sentences, tiny


def arguments(folder, **settings):
    defaults = {"source_lang": "en", "target_lang": "de", "use_cpu": True, "disable_tqdm": True, "screen_size": 16}
    return KATrainingArguments(str(folder), **{**defaults, "generation_max_length": 40, **settings})


def weights(model):
    return {name: tensor.detach().clone() for name, tensor in model.state_dict().items()}


def same_weights(one, other):
    one, other = (side if isinstance(side, dict) else weights(side) for side in (one, other))
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


# With these, one update subtracts the gradient itself.
PLAIN_STEP = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "max_steps": 1, "save_strategy": "no"}


def trained(folder, model, tokenizer, teacher, data=None, callbacks=None, resume=None, **settings):
    args = arguments(folder, **settings)
    trainer = KATrainer(model, args, None, data or pairs(0, 8), None, tokenizer, teacher=teacher, callbacks=callbacks)
    trainer.train(resume)
    return trainer


def assert_close(one, other, tolerance=1e-5):
    torch.testing.assert_close(weights(one), weights(other), atol=tolerance, rtol=0)


def assert_same_update(one, other):
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), atol=1e-6, rtol=1e-4)


def briefly_trained(folder, zoo, teacher, **settings):
    """The zoo's student after four updates."""
    defaults = {"max_steps": 4, "learning_rate": 1e-2, "optim": "sgd", "save_strategy": "no", "min_ratio": 0}
    return trained(folder, zoo.student, None, teacher, pairs(0, 48), **defaults | settings)


def _train_unwatched(trainer, prepare=Supervision.prepare):
    """The zoo trains a model on first use, which may be in a test where `trained_text` listens."""
    with mock.patch.object(Supervision, "prepare", prepare):
        trainer.train()
    trainer.save_model()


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
    _train_unwatched(trainer)
    Path(folder, "history.json").unlink()  # it stands for a stranger's model
    return str(folder)


class Zoo:
    def __init__(self, folder):
        self.folder = folder

    @cached_property
    def student(self):
        return train_tiny(self.folder / "student", steps=60, dropout=0.1)

    @cached_property
    def good(self):
        return train_tiny(self.folder / "good", steps=200, seed=1)

    @cached_property
    def foreign(self):
        return train_tiny(self.folder / "foreign", "t5", steps=250, size=90)

    @cached_property
    def russian(self):
        """A teacher of English-Russian, with a vocabulary of its own."""
        model, tokenizer, _ = substitute_vocabulary(self.good, new={"en-ru": pairs(0, 300, target="ru")})
        args = arguments(
            self.folder / "russian", target_lang="ru", max_steps=80, learning_rate=1e-2, save_strategy="no"
        )
        trainer = KATrainer(model, args, train_dataset=pairs(0, 300, target="ru"), processing_class=tokenizer)
        _train_unwatched(trainer)
        return args.output_dir

    @cached_property
    def two_pairs(self):
        """A T5 whose config records both its pairs. It knows French well, and German only a little."""
        data = {"en-de": pairs(0, 6), "en-fr": pairs(0, 300, target="fr")}
        tasks = {
            f"translation_en_to_{code}": {"prefix": f"translate English to {name}: "}
            for code, name in (("de", "German"), ("fr", "French"))
        }
        return train_tiny(self.folder / "two-pairs", "t5", steps=250, data=data, task_specific_params=tasks)

    @cached_property
    def specialists(self):
        """Each knows words that the other has never seen, and the first knows more."""
        folders = []
        for unseen in ({"dog"}, {"tree", "sees"}):
            rows = [row for row in pairs(0, 300)["translation"] if not any(word in row["en"] for word in unseen)]
            folders.append(train_tiny(self.folder / f"without-{min(unseen)}", steps=150, data=rows))
        return folders

    @cached_property
    def random(self):
        return save_tiny(self.folder / "random", seed=5)


def corpora(test=True):
    splits = {"train_dataset": pairs(0, 96), "eval_dataset": pairs(300, 330)}
    return {**splits, "test_dataset": pairs(330, 360)} if test else splits


QUICK = {"num_train_epochs": 2, "learning_rate": 3e-3}


def run(folder, student, teachers=(), data=None, **settings):
    """A quick `accumulate`. `data` holds further keywords of it."""
    settings = {
        **QUICK,
        "num_train_epochs": 4,
        "eval_steps": 999,
        **settings,
    }  # enough for a gain that 30 sentences show
    return accumulate(student, teachers, args=arguments(folder, **settings), **corpora() | (data or {}))


def stock_bleu(folder, rows):
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    outputs = model.generate(**tokenizer(sentences("en")[rows], return_tensors="pt", padding=True))
    return sacrebleu.corpus_bleu(
        tokenizer.batch_decode(outputs, skip_special_tokens=True), [sentences("de")[rows]]
    ).score


def trained_text(monkeypatch, made_up=False):
    """A list that gets every pair that any training is given, with its part of the corpus."""
    seen, prepare = [], Supervision.prepare

    def watched(supervision):
        prepare(supervision)
        for part in supervision.corpus.parts:
            for block in supervision.corpus.texts(part) if made_up or part.origin != "made up" else ():
                seen.extend((part, *pair) for pair in zip(block.sources, block.targets, strict=True))

    monkeypatch.setattr(Supervision, "prepare", watched)
    return seen


def write_corpora(folder, source="en", target="de"):
    """Line-aligned files, and the flags that name them."""
    flags = []
    for split, rows in (("train", slice(0, 96)), ("dev", slice(300, 330)), ("test", slice(330, 360))):
        for lang in (source, target):
            (folder / f"{split}.{lang}").write_text("\n".join(sentences(lang)[rows]) + "\n", encoding="utf-8")
        flags += [f"--{split}", str(folder / split)]
    return [*flags, "--source-lang", source, "--target-lang", target]
