"""The settings that hf-ka adds to the Trainer's. No torch here: `--help` reads them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, TypeVar

from hf_ka.errors import HfKaError
from hf_ka.trainers.defaults import DefaultName, DefaultNumber, is_set
from hf_ka.trainers.methods import AUTO, DETECTORS, DIVERGENCES, METHODS, NEGATIVES, SOURCES

if TYPE_CHECKING:
    from hf_ka.metrics import Quality
else:
    Quality = str  # for HfArgumentParser: on the command line a metric is a name

T = TypeVar("T")


def _option(default: T, text: str, choices: Iterable[str] | None = None) -> T:
    if choices is None:
        return field(default=default, metadata={"help": text})
    return field(default=default, metadata={"help": text, "choices": list(choices)})


# Apart from the fields, because HfArgumentParser hands argparse every key of a field's metadata.
_AT_LEAST = {
    "alpha": 0,
    "k_a": 0,
    "k_b": 0,
    "min_ratio": 0,
    "teacher_weight": 0,
    "store_weight": 0,
    "accepted_teachers": 0,
    "splices": 0,
    "noise_samples": 1,
    "max_tokens": 1,
    "max_train_length": 1,
    "sampling_temperature": 1,
    "max_dropout": 0,
    "lora_rank": 1,
    "replay_share": 0,
    "delta": 0,
    "tolerance": 0,
    "patience": 1,
    "screen_size": 8,
}
# To set one of these is to ask for the paper's method.
_CKD_SETTINGS = ("alpha", "k_a", "k_b", "min_ratio", "lambda_schedule")
_VARIANTS = ("detector", "divergence", "negatives", "learn_from", "store_from")


@dataclass
class KAOptions:
    """Each field is a keyword of `KATrainingArguments` and a flag of the commands that train."""

    source_lang: str | None = _option(None, "Such as en. Needed unless each corpus names its pair.")
    target_lang: str | None = _option(None, "The language to translate into, such as de.")
    prefix: str | None = _option(
        None, "Text before each of the student's sources. Default: what the model expects, such as T5's task."
    )
    source_code: str | None = _option(None, "The student's code for the source language. Default: the likeliest.")
    target_code: str | None = _option(
        None, "Its code for the target language, such as zho_Hant. Default: the likeliest."
    )

    method: str = _option(
        DefaultName("ckd"),  # `KATrainer`'s. `accumulate` sees that it is unset
        "auto measures each teacher and chooses how to learn from it. ckd is the paper's method, and kd, ewc, "
        "cl-nmt and ensemble are its baselines. finetune ignores the teacher. Default: auto, or ckd if you set "
        "one of the paper's settings, such as alpha. A stored run keeps its own.",
        choices=[AUTO, *METHODS],
    )
    alpha: float = _option(
        DefaultNumber(0.1), "How far to move from the teacher where it is worse: the hinge's margin."
    )
    k_a: float = _option(DefaultNumber(1), "Weight of following the teacher.")
    k_b: float = _option(DefaultNumber(1), "Weight of moving away from it.")
    min_ratio: float = _option(
        DefaultNumber(0.1),
        "The paper's r: the fewest tokens where the teacher helps, for each where it does not. Below it an "
        "update is dropped, and a teacher may be judged useless.",
    )
    lambda_schedule: str = _option(
        DefaultName("decaying"),
        "The teacher's weight from stage to stage: 1/2, 1/3, 1/4 and so on (decaying), by the paper's formula "
        "(printed), or 0.5 (constant).",
        choices=["decaying", "printed", "constant"],
    )
    teacher_weight: float | None = _option(
        None, "A fixed weight w for what the teacher says. Default: as auto chooses, or by the schedule."
    )
    store_weight: float | None = _option(
        None,
        "Weight of staying close to the student as the stage began. Default: 1 - w for ckd, ewc and cl-nmt, else 0.",
    )
    accepted_teachers: int | None = _option(
        None,
        "Earlier teachers for the schedule to count. A run adds them to those in its history. Default: the "
        "history's alone.",
    )
    transfer: str = _option(
        "auto",
        "Learn from the teacher's probabilities (token), its translations (sequence), or both. auto takes "
        "translations from a language model, or from a teacher whose probabilities cannot be used.",
        choices=["auto", "token", "sequence", "both"],
    )
    splices: float = _option(
        DefaultNumber(0),
        "Made-up sources for each training pair, spliced from yours, for the teacher to translate. Default: as "
        "auto chooses, and 0 with other methods.",
    )
    store: str = _option(
        "auto",
        "Run the teacher and the earlier student at every step (live), or keep their hidden states (exact) or "
        "top probabilities (compact) on disk. auto is compact, but live for one epoch on a CPU.",
        choices=["auto", "live", "exact", "compact"],
    )
    store_dir: str | None = _option(
        None,
        "Keep those outputs and the teachers' translations here, for other runs to reuse. Default: in the run "
        "folder, while they are needed.",
    )

    detector: str | None = _option(
        None,
        "How to tell where the teacher is better. Default: token-ce for ckd, and trivial (everywhere) for its "
        "baselines.",
        choices=DETECTORS,
    )
    divergence: str = _option(
        DefaultName("kl"), "How the distance between teacher and student is measured.", choices=DIVERGENCES
    )
    negatives: str = _option(
        DefaultName("teacher"), "What to move away from where the teacher is worse.", choices=NEGATIVES
    )
    noise_samples: int = _option(1, "How many random negatives are drawn for each token.")
    learn_from: str | None = _option(
        None, "Which of the run's models to learn from. Default: teacher, or teachers for ensemble.", choices=SOURCES
    )
    store_from: str = _option(DefaultName("student"), "Which of the run's models to stay close to.", choices=SOURCES)

    max_tokens: int | None = _option(
        None, "The size of a batch in tokens, with padding. Default: 256 to 4096, by the corpus's size."
    )
    max_train_length: int = _option(512, "Drop training pairs that have more tokens than this on either side.")
    sampling_temperature: float = _option(5.0, "Evens out language pairs of unequal size; 1 leaves them as they are.")
    max_dropout: float | None = _option(
        None,
        "Cap the student's dropout rates while it trains. Default: the model's own rates, which auto and "
        "back-translation may cap.",
    )
    relative_rates: bool = _option(
        False,
        "Scale the learning rate by the size of each tensor's weights. T5 then learns more, and forgets more.",
    )
    lora_rank: int | None = _option(
        None, "Train each stage through LoRA adapters of this rank, then merge them. Default: train all weights."
    )

    clean: bool = _option(
        True, "Drop the training pairs that are untranslated, misaligned, cut off, repeated or in the wrong language."
    )
    adapt: bool = _option(True, "Begin with plain fine-tuning, before any teacher.")
    guard: bool = _option(
        True,
        "Keep a stage only if dev rises beyond noise and nothing is forgotten, and skip teachers that seem "
        "useless or wrong.",
    )
    allow_forgetting: bool = _option(
        False, "Make a specialist: replay nothing, and guard nothing, that you have not named with --replay or --keep."
    )
    control: bool = _option(False, "Also train each stage without its teacher, to show what the teacher added.")
    metric: Quality = _option("bleu", "The score that decides: bleu or chrf.", choices=["bleu", "chrf"])
    metric_command: str | None = _option(None, "A program that scores each sentence, to decide in place of BLEU.")
    replay_share: float = _option(0.5, "The share of the training that replayed text takes. 0 replays nothing.")
    delta: float = _option(0.0, "A stage is kept only if dev rises by more than this.")
    tolerance: float = _option(0.5, "The most points that a keep set, or any one dev set, may lose.")
    patience: int = _option(3, "End a stage after this many evaluations without a new best.")
    order_teachers: bool = _option(False, "Take the most promising teachers first, not in the order given.")
    screen_size: int = _option(128, "Sentences of train and of dev on which a teacher is tried before any training.")
    allow_new_direction: bool = _option(
        False,
        "Train the student on a direction that it says it lacks, such as de-en for an en-de model, or on text that "
        "looks like another language.",
    )
    trust_remote_code: bool = _option(
        False, "Let the student, and teachers given by name, run code that comes with them."
    )
    force: bool = _option(False, "Push the model to the Hub even if its verdict is worse.")

    def settings_of_ckd(self) -> list[str]:
        """Those of its own settings and its variants that the user has set."""
        names = [name for name in _CKD_SETTINGS + _VARIANTS if is_set(getattr(self, name))]
        return [*names, "noise_samples"] if self.noise_samples > 1 else names

    def protects(self) -> bool:
        """Whether the run replays what the user has not named: earlier rounds, and the model's own behaviour."""
        return self.guard and not self.allow_forgetting and self.replay_share > 0

    def check_options(self) -> None:
        for option in fields(KAOptions):
            _check_value(option.name, getattr(self, option.name), option.default, option.metadata.get("choices"))

        if self.replay_share >= 1:
            raise HfKaError(f"replay_share must be below 1, not {self.replay_share}.")
        if self.metric_command is not None and self.metric != "bleu":
            raise HfKaError("Give metric or metric_command, not both.")
        if self.divergence != "kl" and self.store == "compact":
            raise HfKaError("Inverse KL needs the teacher's whole distribution. Set store to exact or live.")
        holds = is_set(self.method) and self.method != AUTO and METHODS[self.method].hold is not None
        if holds and self.store_weight is None and (self.teacher_weight or 0) > 1:
            raise HfKaError("teacher_weight above 1 would make the store's weight negative. Set store_weight too.")
        if (self.source_lang is None) != (self.target_lang is None):
            raise HfKaError("Give both source_lang and target_lang.")


def _check_value(name: str, value: float | str | None, default: object, choices: list[str] | None) -> None:
    is_users_metric = name == "metric" and not isinstance(value, str)
    if choices and not is_users_metric and value not in choices and value != default:
        raise HfKaError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

    if name not in _AT_LEAST or (value is None and default is None):
        return
    if value is None or isinstance(value, str) or not math.isfinite(value) or value < _AT_LEAST[name]:
        raise HfKaError(f"{name} must be at least {_AT_LEAST[name]}, not {value!r}.")
