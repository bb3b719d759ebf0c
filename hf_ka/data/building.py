"""Check each row, and stream the usable ones into a Dataset.

Nothing is kept between runs, so nothing can be stale. A large corpus goes to a memory-mapped file in a folder that
belongs to this process; the folder goes at exit, or at the next large load if the process was killed.

pyarrow does the writing. `Dataset.from_generator` would not do here: it caches by the generator's code and arguments,
so a changed file would be served stale, and it never removes what it wrote.
"""

import atexit
import hashlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import datasets
import pyarrow as pa
from datasets import Dataset, DatasetInfo, Features, Translation, Value
from datasets.table import InMemoryTable, MemoryMappedTable
from filelock import FileLock

from hf_ka.data.job import MAX_LINE, CodedText, Job, Rows
from hf_ka.errors import HfKaError
from hf_ka.progress import progress

IN_MEMORY = 32 << 20  # bytes
_BATCH_ROWS = 10_000
_BATCH_BYTES = 8 << 20

_Batch = list[list[bytes]]  # rows, each with its one or two sides

INVISIBLE = "\ufeff\u200b"  # a byte-order mark and a zero-width space, which `str.strip` leaves


class _Unusable(Exception):
    """One side of a row cannot be used. The message is the reason under which the row is counted."""


class _Fingerprint:
    """A hash of the languages and of the rows seen so far."""

    def __init__(self, langs: tuple[str, ...]) -> None:
        self._hash = hashlib.sha256(repr(langs).encode())

    def add(self, batch: _Batch) -> None:
        sides = itertools.chain.from_iterable(batch)
        self._hash.update(b"\xff".join(sides) + b"\xff")

    def __str__(self) -> str:
        return self._hash.hexdigest()[:32]


def features_of(langs: Sequence[str]) -> Features:
    """The columns of a loaded corpus."""
    if len(langs) == 2:
        return Features({"translation": Translation(list(langs))})
    return Features({"text": Value("string")})


def build(rows: Rows, job: Job) -> Dataset:
    """A Dataset of the usable rows."""
    return _dataset(_counted(_batched(_usable_rows(rows, job)), job), job.langs)


def dataset_of_pairs(pairs: Iterable[tuple[str, str]], source_lang: str, target_lang: str) -> Dataset:
    """For pairs that a run has made, which need no checking."""
    rows = ([source.encode(), target.encode()] for source, target in pairs)
    return _dataset(_batched(rows), (source_lang, target_lang))


def _dataset(row_batches: Iterable[_Batch], langs: tuple[str, ...]) -> Dataset:
    """In memory if it is small, and memory-mapped if not."""
    features = features_of(langs)
    schema = features.arrow_schema
    fingerprint = _Fingerprint(langs)
    batches = _record_batches(row_batches, langs, schema, fingerprint)

    held = []
    held_bytes = 0
    for batch in batches:
        held.append(batch)
        held_bytes += batch.nbytes
        if held_bytes > IN_MEMORY:
            table = _write_to_disk(itertools.chain(held, batches), schema, fingerprint)
            break
    else:
        table = InMemoryTable(pa.Table.from_batches(held, schema))

    return Dataset(table, info=DatasetInfo(features=features), fingerprint=str(fingerprint))


def _batched(rows: Iterable[list[bytes]]) -> Iterator[_Batch]:
    batch = []
    size = 0
    for sides in rows:
        batch.append(sides)
        size += len(sides[0]) + len(sides[-1])
        if len(batch) == _BATCH_ROWS or size > _BATCH_BYTES:
            yield batch
            batch = []
            size = 0

    if batch:
        yield batch


def _to_arrow(batch: _Batch, langs: Sequence[str], schema: pa.Schema) -> pa.RecordBatch:
    sides = [pa.array(side, pa.string()) for side in zip(*batch, strict=True)]
    if len(sides) == 1:
        return pa.RecordBatch.from_arrays(sides, schema=schema)

    # The schema may order the languages differently.
    by_lang = dict(zip(langs, sides, strict=True))
    fields = list(schema.field("translation").type)
    translation = pa.StructArray.from_arrays([by_lang[field.name] for field in fields], fields=fields)
    return pa.RecordBatch.from_arrays([translation], schema=schema)


def _counted(batches: Iterable[_Batch], job: Job) -> Iterator[_Batch]:
    with progress(desc=f"Reading {job.report.name}", unit=" rows") as bar:
        for batch in batches:
            job.report.kept += len(batch)
            bar.update(len(batch))
            yield batch


def _record_batches(
    batches: Iterable[_Batch], langs: Sequence[str], schema: pa.Schema, fingerprint: _Fingerprint
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        fingerprint.add(batch)
        yield _to_arrow(batch, langs, schema)


def _write_to_disk(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, fingerprint: _Fingerprint
) -> MemoryMappedTable:
    root = Path(datasets.config.HF_DATASETS_CACHE) / "hf_ka"
    try:
        folder = _folder_of_process(root, os.getpid())
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch) / "draft"
            with pa.OSFile(str(draft), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)

            # Named by content, so that loading a corpus again takes no more room.
            path = folder / f"{fingerprint}.arrow"
            if not path.exists():
                draft.rename(path)
    except OSError as error:
        raise HfKaError(
            f"The corpus cannot be written to {root}: {error}. Free some space, or set HF_DATASETS_CACHE."
        ) from error

    return MemoryMappedTable.from_file(str(path))


@cache
def _folder_of_process(root: Path, pid: int) -> Path:
    """A new folder under `root`, which stays locked for as long as this process lives."""
    root.mkdir(parents=True, exist_ok=True)

    # Held so that nobody removes a folder between its making and its locking.
    with FileLock(root / "sweep.lock"):
        _remove_abandoned_folders(root)
        folder = Path(tempfile.mkdtemp(prefix="corpus-", dir=root))
        lock = FileLock(folder / "owner.lock", thread_local=False)
        lock.acquire()

    def remove_at_exit() -> None:
        if os.getpid() == pid:  # a forked child inherits this handler
            lock.release()
            shutil.rmtree(folder, ignore_errors=True)

    atexit.register(remove_at_exit)
    return folder


def _remove_abandoned_folders(root: Path) -> None:
    for folder in root.glob("corpus-*"):
        # filelock's Timeout is an OSError. It means that the folder's owner is alive.
        with suppress(OSError):
            with FileLock(folder / "owner.lock", timeout=0):
                pass
            shutil.rmtree(folder)


def _why_not_text(value: object, side: str) -> str:
    if value is None:
        return f"null or missing {side}"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{side} is a number"
    return f"{side} is not text"


def _encoded(value: object, side: str) -> bytes:
    """One side of a row as UTF-8, without outer white space."""
    if not isinstance(value, str):
        raise _Unusable(_why_not_text(value, side))

    text = value.strip()
    if not text.strip(INVISIBLE):
        raise _Unusable(f"blank {side}")

    if "\0" in text:
        # Fixed-width exports pad with NUL; anywhere else it is a sign of damage.
        text = text.strip("\0").strip()
        if "\0" in text or not text:
            raise _Unusable(f"{side} holds a NUL character")

    if len(text) > MAX_LINE:
        raise _Unusable(f"{side} is over {MAX_LINE:,} characters")

    try:
        return text.encode()
    except UnicodeEncodeError:
        raise _Unusable("bytes that do not decode") from None


def _is_blank(values: Sequence[object]) -> bool:
    return all(isinstance(value, str) and not value.strip() for value in values)


def _usable_rows(rows: Rows, job: Job) -> Iterator[list[bytes]]:
    """The sides of each sound row, as UTF-8. Every other row is counted in the report."""
    side_names = ("source", "target") if job.is_parallel else ("text",)

    for place, values in rows:
        try:
            sides = [_encoded(value, side) for value, side in zip(values, side_names, strict=True)]
        except _Unusable as reason:
            job.report.drop("blank" if _is_blank(values) else str(reason), place)
            continue

        if job.for_a_run:
            job.report.keep(place)
        if job.for_a_run and job.is_parallel and any(isinstance(value, CodedText) for value in values):
            source, target = (getattr(value, "with_codes", str(value)).strip() for value in values)
            job.report.coded[sides[0].decode(), sides[1].decode()] = source, target
        yield sides
