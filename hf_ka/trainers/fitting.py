"""A trainer whose updates fit in memory: it learns a batch in parts, and it can shard the model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from accelerate.utils.memory import clear_device_cache
from torch import Tensor
from transformers import PreTrainedModel
from transformers.trainer import SCHEDULER_NAME

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.models.families import pad_row
from hf_ka.models.memory import is_out_of_memory
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.collator import ScriptCollator
from hf_ka.trainers.saving import SavingTrainer
from hf_ka.trainers.sharding import GatherWeights, optimizer_file, sharded_twin

logger = get_logger(__name__)

Batch: TypeAlias = Mapping[str, Tensor | np.ndarray]  # each has a row for each pair


def padded_tokens(batch: Batch) -> int:
    return len(batch["labels"]) * max(batch["input_ids"].shape[1], batch["labels"].shape[1])


def in_parts(batch: Batch, most_tokens: int | None) -> list[Batch]:
    """A longer pair stands alone."""
    rows = len(batch["labels"])
    rows_a_part = max(rows * most_tokens // padded_tokens(batch), 1) if most_tokens else rows
    if rows_a_part >= rows:
        return [batch]
    starts = range(0, rows, rows_a_part)
    return [{name: values[start : start + rows_a_part] for name, values in batch.items()} for start in starts]


class FittingTrainer(SavingTrainer):
    """The parts' gradients are added up, so the update is that of the whole batch."""

    model_wrapped: PreTrainedModel

    def __init__(
        self,
        model: torch.nn.Module | None,
        args: KATrainingArguments,
        data_collator: ScriptCollator | None,
        *more: object,
        **kwargs: object,
    ) -> None:
        self.is_sharded = bool(args.fsdp) and args.world_size > 1
        if args.fsdp and not self.is_sharded:
            logger.warning("There is one process, so nothing is sharded. For fsdp, start several with torchrun.")
        args.fsdp_plugin_args = None  # accelerate's own sharding fails on the embeddings that these models share
        args.auto_find_batch_size = False  # the parts do its work, and leave the update as it is
        if args.ddp_find_unused_parameters is None and _skips_layers(model):
            args.ddp_find_unused_parameters = True

        super().__init__(model, args, data_collator, *more, **kwargs)
        if self.is_fsdp_enabled:
            raise HfKaError("accelerate's own FSDP cannot shard these models. Launch without it, and set fsdp=True.")
        if self.is_sharded and self.optimizer is not None:
            raise HfKaError("With fsdp the trainer makes the optimiser. Name it with optim.")

        self.tokens_at_once: int | None = None  # in a part
        self.frozen_rows: Tensor | None = None  # of the output layer
        self._update: list[Batch] = []  # the batches of the update under way
        self._gathering: GatherWeights | None = None

    @contextmanager
    def fitted(self) -> Iterator[None]:
        """Around a training."""
        self._update = []
        if not self.is_sharded:
            yield
            return

        start = pad_row(self.model)
        if start is not None and not start.any():  # see `_KeepZeroPadRow`, which cannot reach the twin
            pad = torch.tensor([self.model.config.pad_token_id])
            self.frozen_rows = pad if self.frozen_rows is None else torch.cat([self.frozen_rows, pad])
        self._gathering = GatherWeights(self.model)
        self.add_callback(self._gathering)
        try:
            yield
        finally:
            self.remove_callback(self._gathering)
            self._gathering = self.optimizer = None
            self.model_wrapped = self.model.to(self.args.device)

    def create_optimizer(self, model: torch.nn.Module | None = None) -> torch.optim.Optimizer:
        if self._gathering is not None and self.optimizer is None:  # a checkpoint's weights are loaded by now
            model = self.model_wrapped = self._gathering.twin = sharded_twin(self.model, self.args.device)
        return super().create_optimizer(model)

    def bare(self, model: PreTrainedModel) -> PreTrainedModel:
        """The model whose weights `model` trains, without DDP's wrapper."""
        return model if self._gathering is not None else self.model

    def batches_with(self, batch: Batch, place: int) -> list[Batch]:
        """All that is learned with the batch at this place in its update. A run adds one of made-up pairs."""
        return [batch]

    def start_update_again(self, model: PreTrainedModel) -> None:
        model.zero_grad(set_to_none=True)

    def training_step(self, model: PreTrainedModel, inputs: Batch, num_items_in_batch: Tensor | None = None) -> Tensor:
        self._update.append(inputs)
        first = len(self._update) - 1
        while (loss := self._learn_from(first, model, num_items_in_batch)) is None:
            # A pass that failed may have added a part of its gradients, so all are made again.
            self.start_update_again(model)
            clear_device_cache()
            first = 0

        if self.accelerator.sync_gradients:
            self._update = []
        return loss

    def _learn_from(self, first: int, model: PreTrainedModel, tokens: Tensor | None) -> Tensor | None:
        """The update's batches from `first` on, and the loss of the last. None if smaller parts must be tried."""
        for place in range(first, len(self._update)):
            most = None if self.is_sharded else self.tokens_at_once  # sharded processes must make as many passes each
            parts = [part for batch in self.batches_with(self._update[place], place) for part in in_parts(batch, most)]
            losses = []
            for part in parts:
                try:
                    with nullcontext() if part is parts[-1] else self.accelerator.no_sync(model):
                        losses.append(super().training_step(model, part, tokens))
                except (RuntimeError, MemoryError) as error:
                    # One of several processes cannot start again by itself.
                    if not is_out_of_memory(error) or len(part["labels"]) == 1 or ranks.world() > 1:
                        raise
                    self.tokens_at_once = padded_tokens(part) // 2
                    logger.info("The memory ran out. Batches now go in parts of %d tokens.", self.tokens_at_once)
                    return None
        return torch.stack(losses).sum()

    def freeze_rows_of(self, weight: Tensor) -> None:
        """For the next backward pass. Only then is the gradient of a sharded output layer whole."""
        if self.frozen_rows is None or not weight.requires_grad:
            return
        rows = self.frozen_rows.to(weight.device)

        def zero_rows(gradient: Tensor) -> Tensor:
            hook.remove()
            return gradient.index_fill_(0, rows, 0)

        hook = weight.register_hook(zero_rows)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if not self.is_sharded:
            super()._save_optimizer_and_scheduler(output_dir)
            return
        assert self.optimizer is not None and self.lr_scheduler is not None
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        torch.save(self.optimizer.state_dict(), optimizer_file(output_dir))
        if self.args.should_save:
            torch.save(self.lr_scheduler.state_dict(), Path(output_dir, SCHEDULER_NAME))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        if not self.is_sharded or checkpoint is None:
            super()._load_optimizer_and_scheduler(checkpoint)
            return
        assert self.optimizer is not None and self.lr_scheduler is not None
        self.optimizer.load_state_dict(torch.load(optimizer_file(checkpoint), weights_only=True))
        self.lr_scheduler.load_state_dict(torch.load(Path(checkpoint, SCHEDULER_NAME), weights_only=True))


def _skips_layers(model: torch.nn.Module | None) -> bool:
    config = getattr(model, "config", None)
    return any(getattr(config, f"{side}_layerdrop", 0) for side in ("encoder", "decoder"))
