"""Go on with smaller batches where the memory runs out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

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
