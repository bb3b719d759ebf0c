"""`Seq2SeqTrainer`, with the defaults mended that would damage a translation model or its evaluation."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from transformers import (
    DataCollatorForSeq2Seq,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    Seq2SeqTrainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)
from transformers.trainer_utils import EvalLoopOutput, TrainOutput

from hf_ka.models.loading import model_and_tokenizer
from hf_ka.trainers.collator import ScriptCollator

_TOKEN_IDS = ("bos_token_id", "eos_token_id", "pad_token_id")


class _LoadResult(Protocol):
    """What `load_state_dict` returns."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class _KeepTokenIds(TrainerCallback):
    """`train` copies the tokenizer's special ids over the model's, which is wrong for separate vocabularies."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._config_ids = {name: getattr(model.config, name, None) for name in _TOKEN_IDS}
        self._generation_ids = {name: getattr(model.generation_config, name, None) for name in _TOKEN_IDS}

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, model: PreTrainedModel, **_: object
    ) -> None:
        model = getattr(model, "module", model)  # inside DDP's wrapper
        for config, ids in ((model.config, self._config_ids), (model.generation_config, self._generation_ids)):
            for name, value in ids.items():
                if getattr(config, name, None) != value:
                    setattr(config, name, value)


class MendedSeq2SeqTrainer(Seq2SeqTrainer):
    model: PreTrainedModel
    model_init: object
    processing_class: PreTrainedTokenizerBase

    def __init__(
        self,
        model: torch.nn.Module | None,
        args: TrainingArguments,
        data_collator: ScriptCollator | None,
        *more: object,
        **kwargs: object,
    ) -> None:
        # The Trainer turns the cache off in the config, which is then saved.
        use_cache = getattr(getattr(model, "config", None), "use_cache", True)
        super().__init__(model, args, data_collator, *more, **kwargs)
        self.model.config.use_cache = use_cache

        self.model, self.processing_class = model_and_tokenizer(self.model, self.processing_class)
        if data_collator is None:
            self.data_collator = DataCollatorForSeq2Seq(self.processing_class)
        # It removes the labels, without which these models cannot run. The training loss smooths by itself.
        self.label_smoother = None
        self.add_callback(_KeepTokenIds(self.model))

    def train_without_model_init(self, *more: object, **kwargs: object) -> TrainOutput:
        """The stock training, on the model that is there: the store was filled from that one."""
        model_init = self.model_init
        self.model_init = None
        try:
            return super().train(*more, **kwargs)
        finally:
            self.model_init = model_init

    def evaluation_loop(self, *more: object, **kwargs: object) -> EvalLoopOutput:
        # The stock choice returns the rows that even out the processes twice.
        self.gather_function = self.accelerator.gather_for_metrics
        with self._generation_config_kept():
            return super().evaluation_loop(*more, **kwargs)

    @contextmanager
    def _generation_config_kept(self) -> Iterator[None]:
        """Stock evaluation writes its own length and beams into the generation config, which is then saved."""
        model = self.model.get_base_model() if hasattr(self.model, "peft_config") else self.model
        original = model.generation_config
        model.generation_config = copy.deepcopy(original)
        try:
            yield
        finally:
            model.generation_config = original

    def _issue_warnings_after_load(self, result: _LoadResult) -> None:
        # Tied and sinusoidal tables are never saved. The stock method would also re-tie, which can destroy a head.
        missing = [key for key in result.missing_keys if "embed_" not in key and "lm_head" not in key]
        if missing or result.unexpected_keys:
            super()._issue_warnings_after_load(result)
