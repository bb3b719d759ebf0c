"""Parquet files and Datasets."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset
from pyarrow import parquet

from hf_ka.data import records
from hf_ka.data.building import INVISIBLE, features_of
from hf_ka.data.job import MAX_LINE, Job, Rows
from hf_ka.data.labels import language_columns, no_match, note_picks, pick
from hf_ka.errors import HfKaError, first_line

_BATCH_ROWS = 2000
_CHECKED_ROWS = 50_000
_NESTED = "translation."  # what flattening puts before the name of each language


def read_dataset(dataset: Dataset, job: Job) -> Rows:
    tables = dataset.with_format("arrow").iter(_BATCH_ROWS)
    return _rows(dataset.features.arrow_schema, tables, job)


def read_parquet(path: Path, job: Job) -> Rows:
    with _open_parquet(path) as file:
        tables = (pa.Table.from_batches([batch]) for batch in file.iter_batches(_BATCH_ROWS))
        yield from _rows(file.schema_arrow, tables, job)


def load_whole(path: Path) -> list[object]:
    """All rows of a Parquet file, as dicts."""
    with _open_parquet(path) as file:
        return file.read().to_pylist()


@contextmanager
def _open_parquet(path: Path) -> Iterator[parquet.ParquetFile]:
    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise HfKaError(f"{path} is not a sound Parquet file ({first_line(error)}). Fetch it again.") from error


def _rows(schema: pa.Schema, tables: Iterable[pa.Table], job: Job) -> Rows:
    job.report.unit = "row"
    if _languages_vary_by_row(schema):
        return _rows_as_records(tables, job)

    labels = [_label(name) for name in _flat_names(schema)]
    picks = pick(labels, job)
    if picks is None and len(labels) == 1 and job.langs == ("",):
        picks = [0]  # the only column of monolingual text, whatever its name
    if picks is None:
        raise no_match(labels, job)
    if language_columns(labels, picks, job):
        return _rows_as_records(tables, job)

    note_picks([labels[index] for index in picks], job, 1)
    return enumerate(_picked_values(tables, picks), 1)


def _flat_names(schema: pa.Schema) -> list[str]:
    return schema.empty_table().flatten().column_names


def _label(flat_name: str) -> str:
    return flat_name[len(_NESTED) :] if flat_name.lower().startswith(_NESTED) else flat_name


def _languages_vary_by_row(schema: pa.Schema) -> bool:
    has_lists = {"translation.language", "translation.translation"} <= set(_flat_names(schema))
    has_map = any(field.name == "translation" and pa.types.is_map(field.type) for field in schema)
    return has_lists or has_map


def _rows_as_records(tables: Iterable[pa.Table], job: Job) -> Rows:
    """The slow way, for tables in which each row names its own languages."""

    def dicts() -> Iterator[object]:
        for table in tables:
            yield from table.to_pylist(maps_as_pydicts="lossy")

    return records.select(enumerate(dicts(), 1), job, "columns and languages")


def _picked_values(tables: Iterable[pa.Table], picks: list[int]) -> Iterator[Sequence[object]]:
    for table in tables:
        columns = table.flatten().columns
        sides = [columns[index].to_pylist() for index in picks]
        yield from zip(*sides, strict=True)


def is_loaded(dataset: Dataset, job: Job) -> bool:
    """Whether reading would change nothing. The table under a selection is checked whole, which is faster."""
    if job.columns or dataset.features != features_of(job.langs) or dataset.format["type"] or not len(dataset):
        return False

    for batch in dataset.data.table.to_batches(max_chunksize=_CHECKED_ROWS):
        sides = batch[0].flatten() if job.is_parallel else batch.columns
        if not all(map(_is_clean, sides)):
            return False
    return True


def _is_clean(texts: pa.Array) -> bool:
    """The checks that `build` makes of each row, for a whole column at once."""
    if texts.null_count:
        return False

    sizes = pc.binary_length(texts)
    is_trimmed = pc.equal(sizes, pc.binary_length(pc.utf8_trim_whitespace(texts)))
    is_visible = pc.greater(pc.binary_length(pc.utf8_trim(texts, INVISIBLE)), 0)
    is_short_enough = pc.less_equal(sizes, MAX_LINE)
    has_no_nul = pc.invert(pc.match_substring(texts, "\0"))

    checks = (is_trimmed, is_visible, is_short_enough, has_no_nul)
    return all(pc.all(check, min_count=0).as_py() for check in checks)
