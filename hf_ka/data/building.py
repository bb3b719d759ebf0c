"""Check rows and stream them into a Dataset.

Nothing is kept between runs, so nothing can be stale. A large corpus goes to a memory-mapped file in a folder that
belongs to this process; the folder goes at exit, or at the next large load if the process was killed.
"""

import atexit
import hashlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import datasets
import pyarrow as pa
from datasets import Dataset, DatasetInfo, Features, Translation, Value
from datasets.table import InMemoryTable, MemoryMappedTable
from filelock import FileLock

from hf_ka.data.job import Job, Rows
from hf_ka.data.values import checked
from hf_ka.errors import HfKaError
from hf_ka.progress import progress

IN_MEMORY = 32 << 20  # bytes
_BATCH_ROWS = 10_000
_BATCH_BYTES = 8 << 20


def features_of(langs: Sequence[str]) -> Features:
    return Features({"translation": Translation(list(langs))} if len(langs) == 2 else {"text": Value("string")})


def _release(folder: Path, lock: FileLock, owner: int) -> None:
    if os.getpid() == owner:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _own_folder(root: Path, owner: int) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    # Held so that nobody sweeps a folder between its making and its locking.
    with FileLock(root / "sweep.lock"):
        for other in root.glob("corpus-*"):
            with suppress(OSError):  # Timeout is one: its owner lives
                with FileLock(other / "owner.lock", timeout=0):
                    pass
                shutil.rmtree(other)
        folder = Path(tempfile.mkdtemp(prefix="corpus-", dir=root))
        lock = FileLock(folder / "owner.lock", thread_local=False)
        lock.acquire()
    atexit.register(_release, folder, lock, owner)
    return folder


def _batches(rows: Rows, job: Job, schema: pa.Schema, digest: "hashlib._Hash") -> Iterator[pa.RecordBatch]:
    kept = checked(rows, job)
    with progress(desc=f"Reading {job.report.name}", unit=" rows") as bar:
        while True:
            batch, size = [], 0
            for sides in itertools.islice(kept, _BATCH_ROWS):
                batch.append(sides)
                if (size := size + len(sides[0]) + len(sides[-1])) > _BATCH_BYTES:
                    break
            if not batch:
                return
            job.report.kept += len(batch)
            bar.update(len(batch))
            digest.update(b"\xff".join(itertools.chain.from_iterable(batch)) + b"\xff")
            columns = [pa.array(side, pa.string()) for side in zip(*batch, strict=True)]
            if len(columns) == 2:
                named = dict(zip(job.langs, columns, strict=True))
                fields = list(schema.field(0).type)
                columns = [pa.StructArray.from_arrays([named[field.name] for field in fields], fields=fields)]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _spill(batches: Iterator[pa.RecordBatch], schema: pa.Schema, digest: "hashlib._Hash") -> MemoryMappedTable:
    root = Path(datasets.config.HF_DATASETS_CACHE) / "hf_ka"
    try:
        folder = _own_folder(root, os.getpid())
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch) / "draft"
            with pa.OSFile(str(draft), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
            # Named by content, so that loading a corpus again takes no more room.
            path = folder / f"{digest.hexdigest()[:32]}.arrow"
            if not path.exists():
                draft.rename(path)
    except OSError as error:
        raise HfKaError(
            f"The corpus cannot be written to {root}: {error}. Free some space, or set HF_DATASETS_CACHE."
        ) from error
    return MemoryMappedTable.from_file(str(path))


def build(rows: Rows, job: Job) -> Dataset:
    features = features_of(job.langs)
    schema = features.arrow_schema
    digest = hashlib.sha256(repr(job.langs).encode())
    batches = _batches(rows, job, schema, digest)
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) > IN_MEMORY:
            table = _spill(itertools.chain(held, batches), schema, digest)
            break
    else:
        table = InMemoryTable(pa.Table.from_batches(held, schema))
    return Dataset(table, info=DatasetInfo(features=features), fingerprint=digest.hexdigest()[:32])
