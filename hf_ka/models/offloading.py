"""Models that a `device_map` spreads out. An offloaded weight is an empty placeholder except while its layer runs."""

import torch
from accelerate.hooks import ModelHook
from torch import Tensor


def is_spread_out(model: torch.nn.Module) -> bool:
    """Whether accelerate places the model's parts, so that it must not be moved."""
    return any(hasattr(module, "_hf_hook") for module in model.modules())


def input_device(model: torch.nn.Module) -> torch.device:
    """Where a model takes its inputs. `model.device` is `meta` if its first layer is offloaded."""
    for module in model.modules():
        for hook in _hooks(module):
            if getattr(hook, "execution_device", None) is not None:
                return torch.device(hook.execution_device)
    return next(model.parameters(), torch.empty(0)).device


def tensor_of(module: torch.nn.Module, name: str) -> Tensor:
    """The values of one of a module's own weights or buffers, wherever they are kept."""
    tensor = getattr(module, name)
    for hook in _hooks(module):
        if tensor.is_meta and getattr(hook, "offload", False):
            return hook.weights_map[name].to(tensor.dtype)
    return tensor


def with_values(model: torch.nn.Module, name: str, tensor: Tensor) -> Tensor:
    """An entry of the model's `state_dict`, fetched if it is a placeholder."""
    if not tensor.is_meta:
        return tensor
    owner, _, attribute = name.rpartition(".")
    return tensor_of(model.get_submodule(owner), attribute)


def _hooks(module: torch.nn.Module) -> list[ModelHook]:
    """What accelerate runs around a module. Several hooks are wrapped in one."""
    hook = getattr(module, "_hf_hook", None)
    return [] if hook is None else list(getattr(hook, "hooks", [hook]))
