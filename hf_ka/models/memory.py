"""Work with what does not fit in memory: batches that must be halved, and models that a `device_map` spreads out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from accelerate.hooks import ModelHook
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch import Tensor

from hf_ka.terminal import get_logger

logger = get_logger(__name__)

T = TypeVar("T")


def in_parts_that_fit(
    work: Callable[[Sequence[int]], T], batches: Iterable[Sequence[int]]
) -> Iterator[tuple[Sequence[int], T]]:
    """Each batch of rows with its `work(rows)`, in order. A batch for which the memory runs out is done in halves."""
    for rows in batches:
        try:
            result = work(rows)
        except (RuntimeError, MemoryError) as error:
            if len(rows) == 1 or not _is_out_of_memory(error):
                raise
        else:
            yield rows, result
            continue

        # Only now, outside the handler, has the error let go of the failed batch's tensors.
        logger.info("The memory ran out with %d sentences at once. Going on with half as many.", len(rows))
        clear_device_cache()
        middle = len(rows) // 2
        yield from in_parts_that_fit(work, [rows[:middle], rows[middle:]])


def _is_out_of_memory(error: Exception) -> bool:
    from_ctranslate2 = "CUDA failed with error out of memory" in str(error)
    return (
        isinstance(error, torch.OutOfMemoryError | MemoryError) or should_reduce_batch_size(error) or from_ctranslate2
    )


# ----------------------------------------------------------------------------------------------------------------------
# Models that a `device_map` spreads out. An offloaded weight is an empty placeholder except while its layer runs.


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
