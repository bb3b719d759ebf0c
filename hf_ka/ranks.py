"""Agreement between processes. With one process each function is trivial."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch.distributed as dist
from accelerate.utils import gather_object

from hf_ka.errors import HfKaError, first_line

T = TypeVar("T")


def world() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world() > 1 else 0


def everyone(value: T) -> list[T]:
    return gather_object([value]) if world() > 1 else [value]


@contextmanager
def together() -> Iterator[None]:
    """Wait for every process at the end of the block; if one failed in it, all fail, where they would else hang.

    The block itself must not communicate.
    """
    try:
        yield
    except Exception as error:
        plain = isinstance(error, HfKaError | OSError | MemoryError)
        everyone(error if plain else RuntimeError(first_line(error)))
        raise
    for failure in everyone(None):
        if failure is not None:
            raise failure


def on_first(action: Callable[[], T]) -> T:
    """Run `action` in the first process alone, and give its result to all."""
    result: Any = None
    with together():
        if rank() == 0:
            result = action()
    return everyone(result)[0]


def shared_out(work: Callable[[list[Any]], Sequence[T]], items: Sequence[Any]) -> list[T]:
    """`work(items)`, each process doing its share."""
    with together():
        mine = work(list(items[rank() :: world()]))
    return interleave(everyone(mine))


def interleave(shares: Sequence[Sequence[T]]) -> list[T]:
    """Undo `items[rank::world]`."""
    return [shares[i % len(shares)][i // len(shares)] for i in range(sum(map(len, shares)))]
