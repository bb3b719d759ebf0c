"""The distribution store: a frozen model's output at every training token, computed once, in mapped shards."""

import hashlib
import json
import mmap
import zlib
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from hf_ka import ranks
from hf_ka.corpus.batching import cut_by_budget
from hf_ka.corpus.ragged import spans
from hf_ka.files import atomic
from hf_ka.losses.heads import Buffers, chunk_rows
from hf_ka.losses.targets import Compact, Target
from hf_ka.models.loading import weights_digest
from hf_ka.progress import progress
from hf_ka.trainers.lesson import Lesson

FORMAT_VERSION = 1
COMPACT_BYTES = 128
_SHARD_TOKENS, _MOST_SHARDS = 2**15, 256
_FILL_TOKENS = {"cpu": 2048}


def record_type(kind: str, columns: int, width: int) -> np.dtype:
    if kind == "exact":
        return np.dtype([("states", "<f4", (width,))])
    ids = np.dtype("<u2" if columns <= 2**16 else "<u4")
    k = min((COMPACT_BYTES - 8) // (ids.itemsize + 2), columns - 1)
    return np.dtype([("gold", "<f4"), ("rest", "<f4"), ("ids", ids, (k,)), ("log_probs", "<f2", (k,))])


class Store:
    """Rows lie in order of length, so filling wastes little on padding and a batch touches few shards.

    The folder's name is a hash of the format, the weights, the ids and the mapping between the vocabularies, and each
    shard ends with a checksum of its name and its records. So a stale or torn shard is refilled, never read.
    """

    def __init__(self, lesson: Lesson, kind: str, parent: Path) -> None:
        assert lesson.reader is not None
        self.lesson, self.kind = lesson, kind
        self._record = record_type(kind, lesson.reader.columns, lesson.shape[1])
        identity = [FORMAT_VERSION, kind, weights_digest(lesson.model), lesson.digest()]
        self.folder = parent / f"v{FORMAT_VERSION}-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]}"
        self._lengths = lesson.corpus.labels.lengths
        self._costs = np.maximum.reduce([lesson.sources.lengths, lesson.labels.lengths, self._lengths])
        self._order = np.lexsort((self._lengths, self._costs))
        ends = np.cumsum(self._lengths[self._order], dtype=np.int64)
        self._starts = np.empty_like(ends)
        self._starts[self._order] = ends - self._lengths[self._order]
        size = max(_SHARD_TOKENS, -(-int(ends[-1]) // _MOST_SHARDS))
        self._row_bounds = np.unique(np.append(np.searchsorted(ends, np.arange(0, ends[-1], size), "right"), len(ends)))
        self._token_bounds = np.append(0, ends)[self._row_bounds]
        self._maps: dict[int, mmap.mmap] = {}

    def _path(self, shard: int) -> Path:
        return self.folder / f"shard-{shard:03}.bin"

    def _size(self, shard: int) -> int:
        return int(self._token_bounds[shard + 1] - self._token_bounds[shard]) * self._record.itemsize

    def _seed(self, shard: int) -> int:
        return zlib.crc32(f"{self.folder.name}/{shard}".encode())

    def _is_whole(self, shard: int) -> bool:
        path, left, checksum = self._path(shard), self._size(shard), self._seed(shard)
        if not path.is_file() or path.stat().st_size != left + 4:
            return False
        with open(path, "rb") as file:
            while left:
                block = file.read(min(left, 2**22))
                checksum, left = zlib.crc32(block, checksum), left - len(block)
            return file.read() == checksum.to_bytes(4, "little")

    def missing(self) -> list[int]:
        return [shard for shard in range(len(self._row_bounds) - 1) if not self._is_whole(shard)]

    def bytes_for(self, shards: list[int]) -> int:
        return sum(self._size(shard) for shard in shards)

    def _records(self, rows: np.ndarray, device: torch.device, buffers: Buffers) -> np.ndarray:
        states = self.lesson.states(rows, device)
        self.lesson.check(states)
        records = np.empty(len(states), self._record)
        if self.kind == "exact":
            records["states"] = states.cpu().numpy()
            return records
        dense, gold = self.lesson.dense(rows, states), self.lesson.gold(rows, device)
        chunk = chunk_rows(self.lesson.shape[0], device, dense=True)
        for at in (slice(start, start + chunk) for start in range(0, len(states), chunk)):
            top = Compact.of(dense.log_probs(at, buffers, "log q"), gold[at, None], self._record["ids"].shape[0])
            self.lesson.check(top.rest)
            for name, values in (("gold", top.gold_log_prob), ("rest", top.rest), ("ids", top.ids)):
                records[name][at] = values.cpu().numpy()
            records["log_probs"][at] = top.log_probs.cpu().numpy()
        return records

    def fill(self, shards: list[int], device: torch.device) -> None:
        """Write this process's share of `shards`, then let the model go."""
        mine, buffers = shards[ranks.rank() :: ranks.world()], Buffers()
        total = self.bytes_for(mine) // self._record.itemsize
        with ranks.together(), progress(desc="Filling the store", total=total, unit="token") as bar:
            for shard in mine:
                rows, checksum = self._order[self._row_bounds[shard] : self._row_bounds[shard + 1]], self._seed(shard)
                with atomic(self._path(shard)) as draft, open(draft, "wb") as file:
                    for start, stop in pairwise(cut_by_budget(self._costs[rows], _FILL_TOKENS.get(device.type, 16384))):
                        block = self._records(rows[start:stop], device, buffers).tobytes()
                        checksum = zlib.crc32(block, checksum)
                        file.write(block)
                        bar.update(len(block) // self._record.itemsize)
                    file.write(checksum.to_bytes(4, "little"))
        self.lesson.model = None
        if self.kind == "compact":
            self.lesson.reader = None

    def _read(self, rows: np.ndarray) -> np.ndarray:
        tokens = spans(self._starts[rows], self._lengths[rows])
        shards = np.searchsorted(self._token_bounds, tokens, "right") - 1
        records = np.empty(len(tokens), self._record)
        for shard in np.unique(shards).tolist():
            if shard not in self._maps:
                with open(self._path(shard), "rb") as file:
                    self._maps[shard] = mmap.mmap(file.fileno(), self._size(shard), access=mmap.ACCESS_READ)
            here = shards == shard
            records[here] = np.frombuffer(self._maps[shard], self._record)[tokens[here] - self._token_bounds[shard]]
            # Hand the pages back, or resident memory would grow to the size of the store.
            if hasattr(mmap, "MADV_DONTNEED"):
                self._maps[shard].madvise(mmap.MADV_DONTNEED)
        return records

    def target(self, rows: np.ndarray, device: torch.device, inverse: bool = False) -> Target:
        records = self._read(rows)

        def column(name: str, dtype: type = np.float32) -> torch.Tensor:
            return torch.from_numpy(records[name].astype(dtype)).to(device, non_blocking=True)

        if self.kind == "exact":
            return self.lesson.for_student(self.lesson.dense(rows, column("states")), inverse)
        top = Compact(column("gold"), column("ids", np.int64), column("log_probs"), column("rest"))
        return self.lesson.for_student(top, inverse)

    def covered(self, rows: np.ndarray, device: torch.device) -> torch.Tensor:
        return self.lesson.covered(rows, device)

    def close(self) -> None:
        while self._maps:
            self._maps.popitem()[1].close()
