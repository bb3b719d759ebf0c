"""`KATrainingArguments`. Checkpoints pickle it, so it must stay importable from this path."""

import copy
import hashlib
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Self

import torch
import yaml
from transformers import Seq2SeqTrainingArguments, TrainingArguments

from hf_ka.corpus.building import CorpusSettings
from hf_ka.errors import HfKaError, check_seed
from hf_ka.evaluation.metric_command import MetricCommand
from hf_ka.files import JsonObject
from hf_ka.languages import pair_name
from hf_ka.metrics import Quality, quality_name
from hf_ka.models.codec import Markers
from hf_ka.trainers.defaults import DefaultName, DefaultNumber, is_set, unmarked
from hf_ka.trainers.methods import AUTO
from hf_ka.trainers.options import KAOptions

NO_DEEPSPEED = "DeepSpeed is not supported. To shard the model over several GPUs, set fsdp=True."

# The Trainer's settings that change the weights. A run folder records them with ours, and resumes only if they agree.
_DECISIVE = """
    learning_rate per_device_train_batch_size gradient_accumulation_steps num_train_epochs max_steps
    lr_scheduler_type lr_scheduler_kwargs warmup_steps weight_decay max_grad_norm optim_args
    adam_beta1 adam_beta2 adam_epsilon label_smoothing_factor neftune_noise_alpha seed data_seed
    eval_steps generation_num_beams generation_max_length
""".split()  # noqa: SIM905
# Ours that may change when a run resumes, or that it records in another way.
_INCIDENTAL = (
    "source_lang",
    "target_lang",
    "store",
    "store_dir",
    "metric",
    "order_teachers",
    "control",
    "allow_new_direction",
    "trust_remote_code",
    "force",
)
# `auto` chooses these unless the user has set them, so a run records which: their values do not tell.
CHOSEN_BY_AUTO = ("splices", "warmup_steps", "num_train_epochs")
OBEYED = "what auto must obey"

# Scripts save single settings with these two, which go by the exact type.
torch.serialization.add_safe_globals([DefaultName, DefaultNumber])
for _dumper in (yaml.Dumper, yaml.SafeDumper):
    for _kind in (DefaultName, DefaultNumber):
        _dumper.add_representer(_kind, lambda dumper, value: dumper.represent_data(unmarked(value)))


@dataclass
class KATrainingArguments(KAOptions, Seq2SeqTrainingArguments):
    """`Seq2SeqTrainingArguments`, with the settings of knowledge accumulation and defaults that suit translation.

    These are the settings that most runs need. docs/reference.md and `hf-ka accumulate --help` list them all.

    Args:
        output_dir: The run folder, or for `KATrainer` the folder of its checkpoints.
        source_lang: Such as `en`. Needed unless the data is given by pair.
        target_lang: Such as `de`.
        method: `auto`, a recipe measured for each teacher; `ckd`, the paper's; or one of the baselines. By default
            `accumulate` uses `auto` and `KATrainer` uses `ckd`.
        metric: The dev score that decides: `bleu`, `chrf`, a function, or an `evaluate` metric.
        num_train_epochs: Of each stage.
        learning_rate: By default a run finds one by short trials, and `KATrainer` goes by the model's width.
        max_tokens: Padded tokens a batch. By default it follows the size of the corpus.

    Example:
        >>> args = KATrainingArguments("run", source_lang="en", target_lang="de", num_train_epochs=3)
    """

    learning_rate: float | None = field(default=None, metadata={"help": "Default: found by short trials."})
    per_device_train_batch_size: int | None = field(
        default=None, metadata={"help": "Random batches of this many pairs. Default: batches by `max_tokens`."}
    )
    num_train_epochs: float = field(default=DefaultNumber(5), metadata={"help": "Epochs a stage."})
    warmup_steps: float = field(default=DefaultNumber(0), metadata={"help": "Steps, or a share of all steps."})
    label_smoothing_factor: float = field(default=0.1, metadata={"help": "Label smoothing of the CE term."})
    logging_steps: float = field(default=0.05, metadata={"help": "Steps between logs, or a share of all steps."})
    logging_nan_inf_filter: bool = field(default=False, metadata={"help": "Hide non-finite losses from the log."})
    disable_tqdm: bool = field(default=False, metadata={"help": "Show no training progress bar."})

    # Set on a trainer's own copy when its batch size of 1 only stands in for None, which the Trainer cannot take.
    _by_tokens = False

    _given = frozenset[str]()  # the keywords that it was made with

    def __new__(cls, *_: object, **keywords: object) -> Self:
        args = super().__new__(cls)
        args._given = frozenset(keywords)
        return args

    def is_given(self, name: str) -> bool:
        """Whether the user has chosen a setting, be it at its default. A later round inherits the others."""
        value = getattr(self, name)
        if isinstance(value, DefaultName | DefaultNumber):
            return False
        default = getattr(KATrainingArguments, name, None)
        return name in self._given or (bool(value or default) and _plain(value) != _plain(default))

    def __post_init__(self) -> None:
        self.check_options()
        self._check_trainer_settings()
        super().__post_init__()

    def _check_trainer_settings(self) -> None:
        if self.deepspeed:
            raise HfKaError(NO_DEEPSPEED)
        if self.max_tokens and self.per_device_train_batch_size:
            raise HfKaError("Give max_tokens or per_device_train_batch_size, not both.")
        if not 0 <= self.label_smoothing_factor < 1:
            raise HfKaError(f"label_smoothing_factor must be from 0 to below 1, not {self.label_smoothing_factor}.")
        if self.learning_rate is not None and not self.learning_rate >= 0:
            raise HfKaError(f"learning_rate must be at least 0, not {self.learning_rate}.")
        if self.relative_rates and self.lora_rank:
            raise HfKaError("Give relative_rates or lora_rank, not both: adapters start at zero and would not move.")
        check_seed("seed", self.seed)
        check_seed("data_seed", self.data_seed or 0)

        positive = [
            "per_device_train_batch_size",
            "gradient_accumulation_steps",
            "generation_num_beams",
            "generation_max_length",
        ]
        if self.max_steps <= 0:
            positive.append("num_train_epochs")
        for name in positive:
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise HfKaError(f"{name} must be above 0, not {value}.")

    def to_dict(self) -> JsonObject:
        settings = {name: unmarked(value) for name, value in super().to_dict().items()}
        return {**settings, "metric": self._metric_name()}

    def __getstate__(self) -> dict[str, object]:
        """Checkpoints pickle the arguments, and a user's metric may not allow that."""
        return {**vars(self), "metric": self._metric_name(), "_given": tuple(self._given)}

    def __copy__(self) -> Self:
        """With the metric itself, which `__getstate__` would replace with its name."""
        other = type(self).__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def _metric_name(self) -> str:
        return self.metric if isinstance(self.metric, str) else quality_name(self.metric)

    def decisive_settings(self) -> JsonObject:
        """The settings that change the weights, which a resumed run must match."""
        ours = [option.name for option in fields(KAOptions) if option.name not in _INCIDENTAL]
        settings = {name: _plain(getattr(self, name)) for name in [*ours, *_DECISIVE]}
        # Whether the default optimiser is fused depends on the machine, and both read the same state.
        settings["optim"] = str(_plain(self.optim)).removesuffix("_fused")
        settings["metric"] = quality_name(self.quality())
        if self.method == AUTO:
            settings[OBEYED] = [name for name in CHOSEN_BY_AUTO if is_set(getattr(self, name))]
        if self.metric_command:  # it may hold paths, and a history is published
            settings["metric_command"] = hashlib.sha256(self.metric_command.encode()).hexdigest()[:12]
        return settings

    def quality(self) -> Quality:
        """Q, the metric that decides."""
        return self.metric if self.metric_command is None else MetricCommand(self.metric_command)

    def corpus_settings(self) -> CorpusSettings:
        pair = None
        if self.source_lang is not None and self.target_lang is not None:
            pair = pair_name(self.source_lang, self.target_lang)
        return CorpusSettings(pair, Markers(self.prefix, self.source_code, self.target_code), self.max_train_length)

    def epochs(self, batches_an_epoch: float) -> float:
        """How often a training passes over its corpus, whether `max_steps` or `num_train_epochs` ends it."""
        if self.max_steps <= 0:
            return self.num_train_epochs
        return self.max_steps / (batches_an_epoch / self.gradient_accumulation_steps)


def _plain(value: object) -> object:
    return value.value if isinstance(value, Enum) else unmarked(value)


def own_copy(args: TrainingArguments | None) -> KATrainingArguments:
    """A copy that is ours to change. A script's stock arguments keep all their values, the batch size included."""
    if args is None:
        return KATrainingArguments()

    if isinstance(args, KATrainingArguments):
        args.check_options()
        if args._by_tokens and args.per_device_train_batch_size == 1:
            return changed(args, per_device_train_batch_size=None)
        return copy.copy(args)

    if args.deepspeed:
        raise HfKaError(NO_DEEPSPEED)
    # Fields that `args` lacks fall back on the class's defaults.
    ours = KATrainingArguments.__new__(KATrainingArguments)
    ours.__dict__.update(vars(args))
    return ours


def changed(args: KATrainingArguments, **settings: object) -> KATrainingArguments:
    """A copy with other values. `dataclasses.replace` would set up the devices again."""
    unknown = settings.keys() - {item.name for item in fields(KATrainingArguments)}
    if unknown:
        raise TypeError(f"KATrainingArguments has no setting {min(unknown)}.")

    other = copy.copy(args)
    other.__dict__.update(settings)
    return other
