"""A model's final hidden states and its output layer, apart, so that the logits need never be made whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Dropout

from hf_ka.errors import HfKaError
from hf_ka.losses.heads import Head


def output_head(model: Any) -> Head:
    """The live output layer. It is found by asking the model: a config that says "tied" may be wrong."""
    layer = model.get_output_embeddings()
    if hasattr(layer, "lora_A") or not layer.weight.is_floating_point():
        raise HfKaError("The output layer must be a plain linear layer. Leave lm_head out of LoRA and quantisation.")
    bias = getattr(layer, "bias", None)
    if (extra := getattr(model, "final_logits_bias", None)) is not None:
        bias = extra[0] if bias is None else bias + extra[0]
    return Head(layer.weight, bias)


def final_states(model: Any, bare: Any, **inputs: Tensor) -> Tensor:
    """What `bare`'s output layer would be given, T5's scaling included.

    `model` is `bare` as DDP wraps it: calling `bare` itself would skip the gradient sync.
    """
    caught: list[Tensor] = []

    def catch(_: torch.nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor]:
        caught.append(arguments[0])
        return (arguments[0][:, :0],)

    with bare.get_output_embeddings().register_forward_pre_hook(catch):
        model(**inputs, use_cache=False)
    return caught[0]


@contextmanager
def frozen(model: torch.nn.Module) -> Iterator[None]:
    """No dropout and no gradients for a while; the model's mode comes back afterwards."""
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)


@contextmanager
def dropout_capped(model: torch.nn.Module, most: float | None) -> Iterator[None]:
    """For a while; the config is left as it is. T5 keeps its rates in Dropout modules, and BART's kin in floats."""
    names = [
        (m, n) for m in model.modules() for n in ("dropout", "activation_dropout", *["p"] * isinstance(m, Dropout))
    ]
    rates = [(module, name, rate) for module, name in names if isinstance(rate := getattr(module, name, None), float)]
    for module, name, rate in rates:
        setattr(module, name, rate if most is None else min(rate, most))
    try:
        yield
    finally:
        for module, name, rate in rates:
            setattr(module, name, rate)


def default_learning_rate(config: Any) -> float:
    """Wider models need smaller steps. T5's weights are an order of magnitude larger, and take larger ones."""
    width = getattr(config, "d_model", None) or getattr(config, "hidden_size", 512)
    rate = 5e-4 * 512 / width if "t5" in config.model_type else 1e-3 * (128 / width) ** 1.5
    return float(f"{min(rate, 1e-3):.2g}")
