"""Rows of integers of unequal length, kept in a mapped file so that a corpus need not fit in memory."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from transformers import PretrainedConfig

from hf_ka.models.codec import IGNORE, decoder_start, shift_labels


class Ragged:
    """Rows of token ids. `values` holds all the rows end to end, and `lengths` says how long each is."""

    def __init__(self, values: np.ndarray, lengths: np.ndarray) -> None:
        self.values = values
        self.lengths = lengths
        self.starts = np.cumsum(lengths, dtype=np.int64) - lengths

    @classmethod
    def of(cls, rows: Iterable[Sequence[int]]) -> "Ragged":
        """Store rows that fit in memory. `RaggedWriter` takes more, a block at a time."""
        writer = RaggedWriter()
        writer.extend(list(rows))
        return writer.finish()

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> list[int]:
        start = self.starts[row]
        return self.values[start : start + self.lengths[row]].tolist()

    def flat(self, rows: np.ndarray) -> np.ndarray:
        """The values of `rows`, end to end."""
        indices = spans(self.starts[rows], self.lengths[rows])
        return self.values[indices].astype(np.int64)

    def padded(self, rows: np.ndarray, pad: int) -> tuple[np.ndarray, np.ndarray]:
        """`rows` as a right-padded matrix, and the mask that is true where it is not padding."""
        lengths = self.lengths[rows]
        mask = np.arange(lengths.max()) < lengths[:, None]

        matrix = np.full(mask.shape, pad, dtype=np.int64)
        matrix[mask] = self.flat(rows)
        return matrix, mask

    def digest(self) -> str:
        """A hash of the rows. Stored runs depend on it."""
        digest = hashlib.sha256(self.lengths.data)
        digest.update(self.values.data)
        return digest.hexdigest()[:32]


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices `start, start + 1, ...` of every span, end to end."""
    starts_in_result = np.cumsum(lengths) - lengths
    shifts = np.repeat(starts - starts_in_result, lengths)
    return shifts + np.arange(lengths.sum())


class RaggedWriter:
    """Builds a `Ragged` on the disk, a block of rows at a time."""

    def __init__(self) -> None:
        # The file has no name, so that not even a kill leaves it behind. The mapping outlives the handle.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lengths = [np.zeros(0, np.int32)]

    def extend(self, rows: Sequence[Sequence[int]]) -> None:
        lengths = np.fromiter(map(len, rows), np.int32, len(rows))
        values = np.fromiter(chain.from_iterable(rows), np.int32)
        self._lengths.append(lengths)
        self._file.write(values.tobytes())

    def finish(self) -> Ragged:
        """Close the file and map it into memory. Nothing can be added afterwards."""
        with self._file as file:
            file.flush()
            is_empty = file.tell() == 0  # an empty file cannot be mapped
            values = np.zeros(0, np.int32) if is_empty else np.asarray(np.memmap(file, np.int32, "r"))
        return Ragged(values, np.concatenate(self._lengths))


def pad_batch(sources: Ragged, labels: Ragged, rows: np.ndarray, config: PretrainedConfig) -> dict[str, Tensor]:
    """The three inputs of an encoder-decoder, and the `labels`."""
    input_ids, attention_mask = sources.padded(rows, config.pad_token_id)
    padded_labels, _ = labels.padded(rows, IGNORE)
    gold = torch.from_numpy(padded_labels)
    return {
        "input_ids": torch.from_numpy(input_ids),
        "attention_mask": torch.from_numpy(attention_mask).long(),
        "decoder_input_ids": shift_labels(gold, decoder_start(config), config.pad_token_id),
        "labels": gold,
    }
