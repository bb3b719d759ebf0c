"""The distribution store: a frozen model's output at every training token, computed once, in mapped shards."""

import hashlib
import json
import mmap
import re
import shutil
import zlib
from enum import StrEnum
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hf_ka import ranks
from hf_ka.corpus.batching import cut_by_budget
from hf_ka.corpus.ragged import spans
from hf_ka.errors import HfKaError
from hf_ka.files import atomic, remove
from hf_ka.losses.heads import Buffers, chunk_rows
from hf_ka.losses.targets import Compact, Target
from hf_ka.models.loading import weights_digest
from hf_ka.progress import progress
from hf_ka.soft_targets.outputs import ModelOutputs

FORMAT_VERSION = 1
COMPACT_BYTES = 128
_SHARD_TOKENS = 2**15
_MOST_SHARDS = 256
_CHECKSUM_BYTES = 4
_FILL_TOKENS_ON_CPU = 2048
FILL_TOKENS_ON_GPU = 16384


class StoreKind(StrEnum):
    LIVE = "live"  # nothing is stored: the model runs at every step
    EXACT = "exact"  # its hidden states
    COMPACT = "compact"  # its top probabilities


def record_type(kind: StoreKind, columns: int, width: int) -> np.dtype:
    """What is stored for one token."""
    if kind == StoreKind.EXACT:
        return np.dtype([("states", "<f4", (width,))])

    id_type = np.dtype("<u2" if columns <= 2**16 else "<u4")
    # Two float32 come first, and then each entry is an id and a float16.
    entries = min((COMPACT_BYTES - 8) // (id_type.itemsize + 2), columns - 1)
    return np.dtype([("gold", "<f4"), ("rest", "<f4"), ("ids", id_type, (entries,)), ("log_probs", "<f2", (entries,))])


class Store:
    """Rows lie in order of length, so filling wastes little on padding and a batch touches few shards.

    The folder's name is a hash of the format, the weights, the ids and the mapping between the vocabularies, and each
    shard ends with a checksum of its name and its records. So a stale or torn shard is refilled, never read.
    """

    def __init__(self, outputs: ModelOutputs, kind: StoreKind, parent: Path) -> None:
        assert outputs.model is not None and outputs.reader is not None
        self.outputs = outputs
        self.kind = kind
        self._record = record_type(kind, outputs.reader.columns, outputs.width)
        self._maps: dict[int, mmap.mmap] = {}

        identity = [FORMAT_VERSION, kind, weights_digest(outputs.model), outputs.alignment.digest(outputs.shuffled)]
        self.folder = parent / f"v{FORMAT_VERSION}-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]}"

        # Where each row's tokens lie in the store.
        alignment = outputs.alignment
        self._lengths = alignment.corpus.labels.lengths
        self._costs = np.maximum.reduce([alignment.sources.lengths, alignment.labels.lengths, self._lengths])
        self._order = np.lexsort((self._lengths, self._costs))
        ends = np.cumsum(self._lengths[self._order], dtype=np.int64)
        self._starts = np.empty_like(ends)
        self._starts[self._order] = ends - self._lengths[self._order]

        # Where each shard begins, in rows and in tokens. No row is cut in two.
        shard_tokens = max(_SHARD_TOKENS, int(np.ceil(ends[-1] / _MOST_SHARDS)))
        first_rows = np.searchsorted(ends, np.arange(0, ends[-1], shard_tokens), "right")
        self._row_bounds = np.unique(np.append(first_rows, len(ends)))
        self._token_bounds = np.append(0, ends)[self._row_bounds]

    def missing(self) -> list[int]:
        """The shards that are absent, torn or stale."""
        return [shard for shard in range(len(self._row_bounds) - 1) if not self._is_whole(shard)]

    def bytes_for(self, shards: list[int]) -> int:
        return sum(self._size(shard) for shard in shards)

    def fill(self, shards: list[int]) -> None:
        """Write this process's share of `shards`, then let the model go."""
        share = shards[ranks.rank() :: ranks.world()]
        tokens = self.bytes_for(share) // self._record.itemsize
        budget = _FILL_TOKENS_ON_CPU if self.outputs.device.type == "cpu" else FILL_TOKENS_ON_GPU
        buffers = Buffers()

        with ranks.together(), progress(desc="Filling the store", total=tokens, unit="token") as bar:
            for shard in share:
                rows = self._order[self._row_bounds[shard] : self._row_bounds[shard + 1]]
                checksum = self._first_checksum(shard)
                with atomic(self._path(shard)) as draft, open(draft, "wb") as file:
                    for start, stop in pairwise(cut_by_budget(self._costs[rows], budget)):
                        records = self._records(rows[start:stop], buffers).tobytes()
                        checksum = zlib.crc32(records, checksum)
                        file.write(records)
                        bar.update(len(records) // self._record.itemsize)
                    file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))

        self.outputs.model = None
        if self.kind == StoreKind.COMPACT:
            self.outputs.reader = None

    def target(self, rows: np.ndarray, inverse: bool = False) -> Target:
        records = self._read(rows)

        def column(name: str, dtype: type = np.float32) -> Tensor:
            return torch.from_numpy(records[name].astype(dtype)).to(self.outputs.device, non_blocking=True)

        if self.kind == StoreKind.EXACT:
            return self.outputs.for_student(self.outputs.dense(rows, column("states")), inverse)
        top = Compact(column("gold"), column("ids", np.int64), column("log_probs"), column("rest"))
        return self.outputs.for_student(top, inverse)

    def covered(self, rows: np.ndarray) -> Tensor:
        return self.outputs.covered(rows)

    def close(self) -> None:
        for mapping in self._maps.values():
            mapping.close()
        self._maps.clear()

    def _path(self, shard: int) -> Path:
        return self.folder / f"shard-{shard:03}.bin"

    def _size(self, shard: int) -> int:
        return int(self._token_bounds[shard + 1] - self._token_bounds[shard]) * self._record.itemsize

    def _first_checksum(self, shard: int) -> int:
        return zlib.crc32(f"{self.folder.name}/{shard}".encode())

    def _is_whole(self, shard: int) -> bool:
        path = self._path(shard)
        unread = self._size(shard)
        if not path.is_file() or path.stat().st_size != unread + _CHECKSUM_BYTES:
            return False

        checksum = self._first_checksum(shard)
        with open(path, "rb") as file:
            while unread:
                block = file.read(min(unread, 2**22))
                checksum = zlib.crc32(block, checksum)
                unread -= len(block)
            return file.read() == checksum.to_bytes(_CHECKSUM_BYTES, "little")

    def _records(self, rows: np.ndarray, buffers: Buffers) -> np.ndarray:
        """Run the model on `rows`."""
        states = self.outputs.states(rows)
        self.outputs.check_finite(states)
        records = np.empty(len(states), self._record)
        if self.kind == StoreKind.EXACT:
            records["states"] = states.cpu().numpy()
            return records

        dense = self.outputs.dense(rows, states)
        gold = self.outputs.gold(rows)
        entries = self._record["ids"].shape[0]
        chunk_size = chunk_rows(self.outputs.columns, self.outputs.device, dense=True)
        for start in range(0, len(states), chunk_size):
            chunk = slice(start, start + chunk_size)
            top = Compact.of(dense.log_probs(chunk, buffers, "log q"), gold[chunk, None], entries)
            self.outputs.check_finite(top.rest)
            records["gold"][chunk] = top.gold_log_prob.cpu().numpy()
            records["rest"][chunk] = top.rest.cpu().numpy()
            records["ids"][chunk] = top.ids.cpu().numpy()
            records["log_probs"][chunk] = top.log_probs.cpu().numpy()
        return records

    def _read(self, rows: np.ndarray) -> np.ndarray:
        tokens = spans(self._starts[rows], self._lengths[rows])
        shards = np.searchsorted(self._token_bounds, tokens, "right") - 1

        records = np.empty(len(tokens), self._record)
        for shard in np.unique(shards).tolist():
            mapping = self._mapping(shard)
            here = shards == shard
            records[here] = np.frombuffer(mapping, self._record)[tokens[here] - self._token_bounds[shard]]
            # Hand the pages back, or resident memory would grow to the size of the store.
            if hasattr(mmap, "MADV_DONTNEED"):
                mapping.madvise(mmap.MADV_DONTNEED)
        return records

    def _mapping(self, shard: int) -> mmap.mmap:
        if shard not in self._maps:
            with open(self._path(shard), "rb") as file:
                self._maps[shard] = mmap.mmap(file.fileno(), self._size(shard), access=mmap.ACCESS_READ)
        return self._maps[shard]


# ----------------------------------------------------------------------------------------------------------------------
# The folder that holds a stage's stores and cached translations.

_OUR_NAMES = re.compile(r"v\d+-[0-9a-f]{32}(\.json)?")


class CacheFolder:
    """Its files serve one stage and go with it, unless it is `lasting`. Files of other names are left alone."""

    def __init__(self, path: Path, lasting: bool) -> None:
        self.path = path
        self._lasting = lasting
        self._stores: list[Store] = []

    def store(self, outputs: ModelOutputs, kind: StoreKind, more_to_come: int) -> Store:
        """The model's store, with whatever it lacked filled in. Room must be left for `more_to_come` like it."""
        store = Store(outputs, kind, self.path)
        self._stores.append(store)

        missing = ranks.on_first(lambda: self._make_room(store, more_to_come))
        store.fill(missing)
        return store

    def _make_room(self, store: Store, more_to_come: int) -> list[int]:
        """Returns the shards that have yet to be filled."""
        self.path.mkdir(parents=True, exist_ok=True)
        missing = store.missing()

        if missing and not self._lasting:
            # Stores are filled in order, so one that is not yet asked for was left by other inputs.
            wanted = {one.folder for one in self._stores}
            for folder in self._our_files():
                if folder.is_dir() and folder not in wanted:
                    remove(folder)

        needed = store.bytes_for(missing) * (1 + more_to_come)
        free = shutil.disk_usage(self.path).free
        if needed > free:
            raise HfKaError(
                f"The distribution store needs {needed / 1e9:.2f} GB in {self.path}, and {free / 1e9:.2f} GB are "
                "free. Make room, or set store to live, which needs no disk."
            )
        return missing

    def close(self) -> None:
        for store in self._stores:
            store.close()
        self._stores.clear()

    def clear(self) -> None:
        if self._lasting or not self.path.is_dir():
            return
        for path in self._our_files():
            remove(path)
        if not any(self.path.iterdir()):
            self.path.rmdir()

    def _our_files(self) -> list[Path]:
        return [path for path in self.path.iterdir() if _OUR_NAMES.fullmatch(path.name)]
