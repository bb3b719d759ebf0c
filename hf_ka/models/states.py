"""A model in training: its mode, its dropout, its learning rate, and its hidden states and output layer.

The states and the output layer are given apart, so that the logits need never be made whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from hf_ka.errors import HfKaError
from hf_ka.losses.heads import Head
from hf_ka.models.families import check_trainable
from hf_ka.models.memory import tensor_of

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel

_RELATIVE_LEARNING_RATE = 3e-3
_MAX_LEARNING_RATE = 1e-3


def output_head(model: PreTrainedModel) -> Head:
    """The live output layer. It is found by asking the model: a config that says "tied" may be wrong."""
    check_trainable(model.config)
    layer = model.get_output_embeddings()
    if hasattr(layer, "lora_A") or not layer.weight.is_floating_point():
        raise HfKaError("The output layer must be a plain linear layer. Leave lm_head out of LoRA and quantisation.")

    bias = None if getattr(layer, "bias", None) is None else tensor_of(layer, "bias")

    # Marian and BART keep a bias outside the layer, as a matrix of one row.
    if hasattr(model, "final_logits_bias"):
        outer_bias = tensor_of(model, "final_logits_bias")
        bias = outer_bias[0] if bias is None else bias + outer_bias[0].to(bias.device)

    return Head(tensor_of(layer, "weight"), bias)


def final_states(model: torch.nn.Module, bare: PreTrainedModel, **inputs: Tensor) -> Tensor:
    """What `bare`'s output layer would be given, T5's scaling included.

    `model` is `bare` as DDP wraps it: calling `bare` itself would skip the gradient sync.
    """
    captured: list[Tensor] = []

    def capture(_: torch.nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor]:
        states = arguments[0]
        captured.append(states)
        return (states[:, :0],)  # the layer gets no positions, and so makes no logits

    with bare.get_output_embeddings().register_forward_pre_hook(capture):
        model(**inputs, use_cache=False)
    return captured[0]


@contextmanager
def frozen(model: torch.nn.Module) -> Iterator[None]:
    """No dropout and no gradients within the block; the model's mode comes back afterwards."""
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)


class _DropoutRate(NamedTuple):
    """A dropout rate, and where the model keeps it."""

    module: torch.nn.Module
    attribute: str
    rate: float


def _dropout_rates(model: torch.nn.Module) -> Iterator[_DropoutRate]:
    """T5 keeps its rates in Dropout modules, and BART and its relatives keep theirs in plain floats."""
    for module in model.modules():
        attributes = ["dropout", "activation_dropout"]
        if isinstance(module, torch.nn.Dropout):
            attributes.append("p")

        for attribute in attributes:
            rate = getattr(module, attribute, None)
            if isinstance(rate, float):
                yield _DropoutRate(module, attribute, rate)


@contextmanager
def dropout_capped(model: torch.nn.Module, most: float | None) -> Iterator[None]:
    """Hold the model's dropout rates to `most` within the block. Its config is left as it is."""
    rates = list(_dropout_rates(model))
    if most is not None:
        for module, attribute, rate in rates:
            setattr(module, attribute, min(rate, most))

    try:
        yield
    finally:
        for module, attribute, rate in rates:
            setattr(module, attribute, rate)


def default_learning_rate(config: PreTrainedConfig, has_adapters: bool = False, is_relative: bool = False) -> float:
    """Wider models need smaller steps. T5's weights are an order of magnitude larger, and take larger ones."""
    if is_relative:
        return _RELATIVE_LEARNING_RATE
    if has_adapters:
        return _MAX_LEARNING_RATE

    width = getattr(config, "d_model", None) or getattr(config, "hidden_size", 512)
    is_t5 = "t5" in config.model_type
    rate = 5e-4 * 512 / width if is_t5 else 1e-3 * (128 / width) ** 1.5

    two_digits = f"{min(rate, _MAX_LEARNING_RATE):.2g}"
    return float(two_digits)
