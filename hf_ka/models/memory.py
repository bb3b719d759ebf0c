"""Work with what does not fit in memory: batches are halved, models take turns, or a `device_map` spreads them out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from accelerate.hooks import ModelHook
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch import Tensor

from hf_ka.errors import HfKaError
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

T = TypeVar("T")
Model = TypeVar("Model", bound=torch.nn.Module)

_REMEDIES = (
    "The memory ran out, and splitting the batch does not help. Try one of these: --lora-rank 8, which needs the "
    "least; --optim adafactor; --activation-checkpointing; a lower --max-train-length; or several GPUs with --fsdp. "
    "With several processes, a lower --max-tokens helps too. A run folder accepts these changes, and goes on."
)


def in_parts_that_fit(
    work: Callable[[Sequence[int]], T], batches: Iterable[Sequence[int]]
) -> Iterator[tuple[Sequence[int], T]]:
    """Each batch of rows with its `work(rows)`, in order. A batch for which the memory runs out is done in halves."""
    for rows in batches:
        try:
            result = work(rows)
        except (RuntimeError, MemoryError) as error:
            if len(rows) == 1 or not is_out_of_memory(error):
                raise
        else:
            yield rows, result
            continue

        # Only now, outside the handler, has the error let go of the failed batch's tensors.
        logger.info("The memory ran out with %d sentences at once. Going on with half as many.", len(rows))
        clear_device_cache()
        middle = len(rows) // 2
        yield from in_parts_that_fit(work, [rows[:middle], rows[middle:]])


def is_out_of_memory(error: Exception) -> bool:
    from_ctranslate2 = "CUDA failed with error out of memory" in str(error)
    return (
        isinstance(error, torch.OutOfMemoryError | MemoryError) or should_reduce_batch_size(error) or from_ctranslate2
    )


@contextmanager
def advising_on_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise HfKaError(_REMEDIES) from error


def gpu_bytes(device: torch.device) -> int | None:
    """How much memory this process may use there. None for a device that shares the computer's."""
    if device.type != "cuda":
        return None
    total = torch.cuda.get_device_properties(device).total_memory
    return int(total * torch.cuda.get_per_process_memory_fraction(device))


def decoding_tokens(memory: int | None) -> int:
    """The source tokens in a batch, beams included, on a GPU with so many bytes. A T4 takes what a CPU does."""
    return 4096 * max(min((memory or 0) // 2**34, 4), 1)


# ----------------------------------------------------------------------------------------------------------------------
# One model is on the device at a time. The others wait on the CPU, and `input_device` fetches one when it is to run.

_taking_turns: "WeakKeyDictionary[torch.nn.Module, torch.device]" = WeakKeyDictionary()


def take_turn(model: Model, device: torch.device) -> Model:
    """Move the model to the device, in place of any other that takes turns."""
    for other in list(_taking_turns):
        if other is not model and _first_weight(other).device.type != "cpu":
            other.cpu()
    _taking_turns[model] = device
    return model.to(device)


def stop_taking_turns(model: Model) -> Model:
    """Bring the model to its device, where it then stays."""
    input_device(model)
    _taking_turns.pop(model, None)
    return model


@contextmanager
def making_room(model: torch.nn.Module) -> Iterator[None]:
    """Within the block the model takes turns with others. Afterwards it is back on its device."""
    if is_spread_out(model) or getattr(model, "is_quantized", False):  # neither can be moved
        yield
        return

    took_turns = model in _taking_turns
    take_turn(model, input_device(model))
    try:
        yield
    finally:
        input_device(model)
        if not took_turns:
            stop_taking_turns(model)


# ----------------------------------------------------------------------------------------------------------------------
# Models that a `device_map` spreads out. An offloaded weight is an empty placeholder except while its layer runs.


def is_spread_out(model: torch.nn.Module) -> bool:
    """Whether accelerate places the model's parts, so that it must not be moved."""
    return any(hasattr(module, "_hf_hook") for module in model.modules())


def input_device(model: torch.nn.Module) -> torch.device:
    """Where a model takes its inputs. `model.device` is wrong if it is waiting its turn, or is partly offloaded."""
    if model in _taking_turns and _first_weight(model).device.type != _taking_turns[model].type:
        take_turn(model, _taking_turns[model])
    for module in model.modules():
        for hook in _hooks(module):
            if getattr(hook, "execution_device", None) is not None:
                return torch.device(hook.execution_device)
    return _first_weight(model).device


def _first_weight(model: torch.nn.Module) -> Tensor:
    return next(model.parameters(), torch.empty(0))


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
