"""Agreement between processes. With one process each function is trivial."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch.distributed as dist

from hf_ka.errors import HfKaError, first_line

T = TypeVar("T")
Item = TypeVar("Item")

# Screening, decoding and uploads take as long as they take. A process that dies is noticed by the launcher.
_LONGEST_WAIT = timedelta(days=7)
_patient_groups: "WeakKeyDictionary[object, dist.ProcessGroup]" = WeakKeyDictionary()


def world() -> int:
    """The number of processes."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_world_size()
    return 1


def rank() -> int:
    """The index of this process, from 0."""
    return dist.get_rank() if world() > 1 else 0


def _patient_group() -> "dist.ProcessGroup":
    """All processes, without `ddp_timeout`, which stays in force for the training steps. All must make it at once."""
    if dist.group.WORLD not in _patient_groups:
        # NCCL would send the report of an error through the GPU that has just failed.
        _patient_groups[dist.group.WORLD] = dist.new_group(timeout=_LONGEST_WAIT, backend="gloo")
    return _patient_groups[dist.group.WORLD]


def everyone(value: T) -> list[T]:
    """The `value` of every process, in the order of their ranks. It waits until all have called it."""
    if world() == 1:
        return [value]

    values = [value] * world()  # each is overwritten
    dist.all_gather_object(values, value, group=_patient_group())
    return values


@contextmanager
def together() -> Iterator[None]:
    """Wait for every process at the end of the block. If one failed in it, all fail, where they would else hang.

    The block itself must not communicate.
    """
    if world() > 1 and dist.group.WORLD not in _patient_groups:
        everyone(None)  # connects the group now, while nobody has to wait long

    try:
        yield
    except Exception as error:
        # The error is pickled on its way to the others, which not every kind survives.
        if isinstance(error, HfKaError | OSError | MemoryError):
            everyone(error)
        else:
            everyone(RuntimeError(first_line(error)))
        raise

    for failure in everyone(None):
        if failure is not None:
            raise failure


def on_first(action: Callable[[], T]) -> T:
    """Run `action` in the first process alone, and give its result to all."""
    results: list[T] = []  # stays empty in the other processes
    with together():
        if rank() == 0:
            results.append(action())

    results_of_first = everyone(results)[0]
    return results_of_first[0]


def shared_out(work: Callable[[list[Item]], Sequence[T]], items: Sequence[Item]) -> list[T]:
    """`work(items)`, with each process doing its share. `work` gives one result for each item."""
    with together():
        share = list(items[rank() :: world()])
        results = work(share)
    return interleave(everyone(results))


def interleave(shares: Sequence[Sequence[T]]) -> list[T]:
    """Undo `items[rank::world]`: put the shares of all processes back in the order of the items."""
    processes = len(shares)
    total = sum(len(share) for share in shares)
    return [shares[index % processes][index // processes] for index in range(total)]
