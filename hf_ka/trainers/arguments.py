"""`KATrainingArguments`, and filling in the defaults that depend on the model."""

import copy
from dataclasses import dataclass, field, fields
from typing import Any

from transformers import Seq2SeqTrainingArguments, TrainingArguments

from hf_ka.errors import HfKaError
from hf_ka.metrics import quality_name
from hf_ka.models.states import default_learning_rate
from hf_ka.trainers.options import KAOptions

# The Trainer's settings that change the weights. A run folder records them with ours, and resumes only if they agree.
_DECISIVE = (
    *("learning_rate", "per_device_train_batch_size", "gradient_accumulation_steps", "num_train_epochs", "max_steps"),
    *("lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "weight_decay", "max_grad_norm", "optim_args"),
    *("adam_beta1", "adam_beta2", "adam_epsilon", "label_smoothing_factor", "neftune_noise_alpha", "seed", "data_seed"),
    *("eval_steps", "generation_num_beams", "generation_max_length"),
)
_INCIDENTAL = (
    *("source_lang", "target_lang", "store", "store_dir", "metric", "order_teachers", "control"),
    "trust_remote_code",
)


@dataclass
class KATrainingArguments(KAOptions, Seq2SeqTrainingArguments):
    """`Seq2SeqTrainingArguments`, the fields of `KAOptions`, and defaults that suit translation."""

    learning_rate: float | None = field(default=None, metadata={"help": "Default: by the model's family and width."})
    per_device_train_batch_size: int | None = field(
        default=None, metadata={"help": "Random batches of this many pairs. Default: batches by `max_tokens`."}
    )
    num_train_epochs: float = field(default=5.0, metadata={"help": "Epochs a stage."})
    label_smoothing_factor: float = field(default=0.1, metadata={"help": "Label smoothing of the CE term."})
    logging_steps: float = field(default=0.05, metadata={"help": "Steps between logs, or a share of all steps."})
    logging_nan_inf_filter: bool = field(default=False, metadata={"help": "Hide non-finite losses from the log."})
    disable_tqdm: bool = field(default=False, metadata={"help": "Show no training progress bar."})

    # Set on a trainer's own copy when its batch size of 1 only stands in for None, which the Trainer cannot take.
    _by_tokens = False

    def __post_init__(self) -> None:
        self.check_options()
        if self.fsdp or self.deepspeed:
            raise HfKaError(SHARDING)
        if self.max_tokens and self.per_device_train_batch_size:
            raise HfKaError("Give max_tokens or per_device_train_batch_size, not both.")
        if not 0 <= self.label_smoothing_factor < 1:
            raise HfKaError(f"label_smoothing_factor must be from 0 to below 1, not {self.label_smoothing_factor}.")
        positive = ("per_device_train_batch_size", "gradient_accumulation_steps", "generation_num_beams")
        for name in (*positive, "generation_max_length", *(["num_train_epochs"] if self.max_steps <= 0 else [])):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise HfKaError(f"{name} must be above 0, not {value}.")
        if self.learning_rate is not None and not self.learning_rate >= 0:
            raise HfKaError(f"learning_rate must be at least 0, not {self.learning_rate}.")
        super().__post_init__()

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "metric": _name(self.metric)}

    def __getstate__(self) -> dict[str, Any]:
        """Checkpoints pickle the arguments, and a user's metric may not allow that."""
        return {**vars(self), "metric": _name(self.metric)}

    def __copy__(self) -> "KATrainingArguments":
        other = type(self).__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def decisive_settings(self) -> dict[str, Any]:
        ours = [option.name for option in fields(KAOptions) if option.name not in _INCIDENTAL]
        settings = {
            name: getattr(value := getattr(self, name), "value", value) for name in (*ours, *_DECISIVE, "optim")
        }
        # Whether the default optimiser is fused depends on the machine, and both read the same state.
        return settings | {"optim": settings["optim"].removesuffix("_fused")}


def _name(metric: Any) -> str:
    return metric if isinstance(metric, str) else quality_name(metric)


SHARDING = (
    "FSDP and DeepSpeed are not supported: the chunked loss reads the whole output matrix outside the model's "
    "forward pass, where they hold only a shard of it. Use DDP, with LoRA or activation checkpointing to save memory."
)


def own_copy(args: TrainingArguments | None) -> KATrainingArguments:
    """A copy that is ours to change. A script's stock arguments keep all their values, the batch size included."""
    if args is None:
        return KATrainingArguments()
    if isinstance(args, KATrainingArguments):
        args.check_options()
        stand_in = args._by_tokens and args.per_device_train_batch_size == 1
        return changed(args, per_device_train_batch_size=None) if stand_in else copy.copy(args)
    if args.fsdp or args.deepspeed:
        raise HfKaError(SHARDING)
    # Fields that `args` lacks fall back on the class's defaults.
    ours = KATrainingArguments.__new__(KATrainingArguments)
    ours.__dict__.update(vars(args))
    return ours


def changed(args: KATrainingArguments, **settings: Any) -> KATrainingArguments:
    """A copy with other values. `dataclasses.replace` would set up the devices again."""
    other = copy.copy(args)
    other.__dict__.update(settings)
    return other


def learning_rate(args: KATrainingArguments, model: Any) -> float:
    if args.learning_rate is not None:
        return args.learning_rate
    rate = default_learning_rate(model.config)
    return max(rate, 1e-3) if hasattr(model, "peft_config") else rate
