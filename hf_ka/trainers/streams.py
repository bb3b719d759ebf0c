"""A streamed dataset as fixed rows, which the store and an exact resume need."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TypeGuard, TypeVar

import torch
from datasets import Dataset, IterableDataset, concatenate_datasets

from hf_ka.corpus.given import is_by_pair
from hf_ka.errors import HfKaError
from hf_ka.trainers.arguments import KATrainingArguments

Data = TypeVar("Data")

_BLOCK_ROWS = 10_000
_MOST_BATCH_TOKENS = 4096  # of the default budget
_SHORT_ROW_TOKENS = 16


def rows_for_training(args: KATrainingArguments) -> int:
    """As many as `max_steps` updates take. Where batches go by tokens, rows are taken to be short."""
    batch_rows = args.per_device_train_batch_size or 1
    if args._by_tokens:
        batch_rows = max((args.max_tokens or _MOST_BATCH_TOKENS) // _SHORT_ROW_TOKENS, 1)
    return args.max_steps * args.gradient_accumulation_steps * args.world_size * batch_rows


def fixed_rows(data: Data, most: int | None = None) -> Data | Dataset:
    """The first `most` rows of a stream, or of each stream in a mapping. Anything else stays as it is."""
    if is_by_pair(data) and any(map(_is_stream, data.values())):
        return {name: fixed_rows(part, most) for name, part in data.items()}
    if not _is_stream(data):
        return data
    if most is not None and most <= 0:
        raise HfKaError("A streamed dataset has no length, so set max_steps.")

    rows = islice(data, most)
    blocks = [Dataset.from_list(block) for block in iter(lambda: list(map(dict, islice(rows, _BLOCK_ROWS))), [])]
    if not blocks:
        raise HfKaError("The streamed dataset gave no rows.")
    return concatenate_datasets(blocks)


def _is_stream(data: object) -> TypeGuard[Iterable[Mapping[str, object]]]:
    return isinstance(data, IterableDataset | torch.utils.data.IterableDataset)
