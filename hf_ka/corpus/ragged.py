"""Rows of integers of unequal length, kept in a mapped file so that a corpus need not fit in memory."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np


class Ragged:
    def __init__(self, values: np.ndarray, lengths: np.ndarray) -> None:
        self.values = values
        self.lengths = lengths
        self.starts = np.cumsum(lengths, dtype=np.int64) - lengths

    @classmethod
    def of(cls, rows: Iterable[Sequence[int]]) -> "Ragged":
        writer = RaggedWriter()
        writer.extend(list(rows))
        return writer.finish()

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> list[int]:
        return self.values[self.starts[row] : self.starts[row] + self.lengths[row]].tolist()

    def flat(self, rows: np.ndarray) -> np.ndarray:
        """The values of `rows`, end to end."""
        return self.values[spans(self.starts[rows], self.lengths[rows])].astype(np.int64)

    def padded(self, rows: np.ndarray, pad: int) -> tuple[np.ndarray, np.ndarray]:
        """`rows` as a right-padded matrix, and its mask."""
        mask = np.arange(self.lengths[rows].max()) < self.lengths[rows, None]
        matrix = np.full(mask.shape, pad, dtype=np.int64)
        matrix[mask] = self.flat(rows)
        return matrix, mask

    def digest(self) -> str:
        digest = hashlib.sha256(self.lengths.data)
        digest.update(self.values.data)
        return digest.hexdigest()[:32]


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices `start, start + 1, ...` of every span, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


class RaggedWriter:
    def __init__(self) -> None:
        # Nameless, so that not even a kill leaves it behind; the mapping outlives the handle.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lengths = [np.zeros(0, np.int32)]

    def extend(self, rows: Sequence[Sequence[int]]) -> None:
        self._lengths.append(np.fromiter(map(len, rows), np.int32, len(rows)))
        self._file.write(np.fromiter(chain.from_iterable(rows), np.int32).tobytes())

    def finish(self) -> Ragged:
        with self._file as file:
            file.flush()
            values = np.asarray(np.memmap(file, np.int32, "r")) if file.tell() else np.zeros(0, np.int32)
        return Ragged(values, np.concatenate(self._lengths))
