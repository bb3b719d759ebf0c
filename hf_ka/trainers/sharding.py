"""FSDP2: the weights, their gradients and the optimiser's state are split among the processes.

A sharded twin is trained, and the model itself waits on the CPU. It gets the twin's weights whenever it is to be
evaluated or saved, so both of those work as they do without sharding.
"""

import copy
from pathlib import Path

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import PreTrainedModel, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_ka import ranks


def sharded_twin(model: PreTrainedModel, device: torch.device) -> PreTrainedModel:
    """Each layer is a unit. The rest stays whole after its forward pass, when the loss reads the output layer."""
    twin = copy.deepcopy(model.cpu())
    mesh = init_device_mesh(device.type, (ranks.world(),))
    for stack in (twin.get_encoder(), twin.get_decoder()):
        if hasattr(stack, "layerdrop"):  # the other processes would wait for a layer that one has skipped
            stack.layerdrop = 0.0
        for layers in stack.children():
            for layer in layers if isinstance(layers, torch.nn.ModuleList) else ():
                fully_shard(layer, mesh=mesh)
    fully_shard(twin, mesh=mesh, reshard_after_forward=False)
    return twin


def optimizer_file(checkpoint: str) -> Path:
    """Each process saves its own part of the optimiser's state."""
    return Path(checkpoint, f"optimizer-{ranks.rank()}.pt")


class GatherWeights(TrainerCallback):
    """It must come after the callbacks that ask for an evaluation or a checkpoint."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.twin: PreTrainedModel | None = None
        self._model = model
        self._is_gathered = False

    def on_step_begin(self, *_: object, **__: object) -> None:
        if self._is_gathered:
            self._model.cpu()
        self._is_gathered = False

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if control.should_evaluate or control.should_save:
            self._gather(args.device)

    def on_train_begin(self, args: TrainingArguments, *_: object, **__: object) -> None:
        if args.eval_on_start:
            self._gather(args.device)

    def on_epoch_end(self, args: TrainingArguments, *_: object, **__: object) -> None:
        self._gather(args.device)

    @torch.no_grad()
    def _gather(self, device: torch.device) -> None:
        assert self.twin is not None
        if self._is_gathered:
            return
        shards = dict(self.twin.named_parameters())
        for name, weight in self._model.named_parameters():
            if weight.requires_grad:
                weight.copy_(shards[name].full_tensor())
        self._model.to(device)
        self._is_gathered = True
