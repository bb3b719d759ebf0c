"""`Seq2SeqTrainer`, with the defaults mended that would damage a translation model or its evaluation."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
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
    set_seed,
)
from transformers.trainer_utils import EvalLoopOutput, EvalPrediction, TrainOutput

from hf_ka.models.codec import IGNORE
from hf_ka.models.families import pad_row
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


class _KeepZeroPadRow(TrainerCallback):
    """CTranslate2 starts a Marian's decoder from zeros. The tied output layer would train the row that holds them."""

    def __init__(self) -> None:
        self._zero_row: torch.Tensor | None = None

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, model: PreTrainedModel, **_: object
    ) -> None:
        row = pad_row(getattr(model, "module", model))
        self._zero_row = None if row is None or row.any() else row

    def on_optimizer_step(self, *_: object, **__: object) -> None:
        if self._zero_row is not None:
            self._zero_row.zero_()

    def on_train_end(self, *_: object, **__: object) -> None:
        self._zero_row = None


class MendedSeq2SeqTrainer(Seq2SeqTrainer):
    model: PreTrainedModel
    model_init: object
    optimizer: torch.optim.Optimizer | None
    lr_scheduler: torch.optim.lr_scheduler.LRScheduler | None
    processing_class: PreTrainedTokenizerBase
    compute_metrics: Callable[..., dict[str, float]] | None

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
        self.add_callback(_KeepZeroPadRow())
        self._given_logging_steps = args.logging_steps

    def start_afresh(self, trial: object) -> None:
        """What the stock `train` does with `model_init` and a trial's settings, done before the store is filled."""
        if trial is not None:
            self.args.logging_steps = self._given_logging_steps  # the last trial made a count of a share
            self._hp_search_setup(trial)
            if self.args.per_device_train_batch_size != 1:
                self.args._by_tokens = False

        set_seed(self.args.seed)
        self.model = self.call_model_init(trial).to(self.args.device)
        self.model_wrapped = self.model
        self.optimizer = None
        self.lr_scheduler = None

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
        with self._generation_config_kept(), self._metrics_of_decodable_ids():
            output = super().evaluation_loop(*more, **kwargs)
        self._make_decodable(output.predictions)
        return output

    def _make_decodable(self, predictions: object) -> None:
        """The stock loop joins batches of generated ids with -100, which no tokenizer decodes."""
        if self.args.predict_with_generate and isinstance(predictions, np.ndarray):
            predictions[predictions == IGNORE] = self.processing_class.pad_token_id

    @contextmanager
    def _metrics_of_decodable_ids(self) -> Iterator[None]:
        scripts_own = self.compute_metrics
        if scripts_own is None:
            yield
            return

        def compute_metrics(prediction: EvalPrediction, **options: object) -> dict[str, float]:
            self._make_decodable(prediction.predictions)
            return scripts_own(prediction, **options)

        self.compute_metrics = compute_metrics
        try:
            yield
        finally:
            self.compute_metrics = scripts_own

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
