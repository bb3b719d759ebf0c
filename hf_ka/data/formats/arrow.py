"""Parquet files and Datasets."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset

from hf_ka.data import records
from hf_ka.data.building import features_of
from hf_ka.data.job import MAX_LINE, Job, Rows
from hf_ka.data.labels import no_match, note_picks, pick, stated_languages
from hf_ka.data.values import INVISIBLE
from hf_ka.errors import HfKaError, first_line

_BATCH = 2000


def _flat(table: pa.Table) -> tuple[list[str], list[Any]]:
    table = table.flatten()
    labels = [name[12:] if name.lower().startswith("translation.") else name for name in table.column_names]
    return labels, table.columns


def _rows(schema: pa.Schema, tables: Iterable[pa.Table], job: Job) -> Rows:
    job.report.unit = "row"
    labels, _ = _flat(schema.empty_table())
    varying = {"translation.language", "translation.translation"} <= set(schema.empty_table().flatten().column_names)
    varying = varying or any(field.name == "translation" and pa.types.is_map(field.type) for field in schema)
    picks = None if varying else pick(labels, job) or ([0] if len(labels) == 1 and job.langs == ("",) else None)
    if varying or (picks and stated_languages(labels, picks, job)):
        dicts = chain.from_iterable(table.to_pylist(maps_as_pydicts="lossy") for table in tables)
        return records.select(enumerate(dicts, 1), job, "columns and languages")
    if picks is None:
        raise no_match(labels, job)
    note_picks([labels[index] for index in picks], job, 1)
    batches = (_flat(table)[1] for table in tables)
    return enumerate((row for batch in batches for row in zip(*(batch[i].to_pylist() for i in picks), strict=True)), 1)


def read_dataset(dataset: Dataset, job: Job) -> Rows:
    return _rows(dataset.features.arrow_schema, dataset.with_format("arrow").iter(_BATCH), job)


def read_parquet(path: Path, job: Job) -> Rows:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            tables = (pa.Table.from_batches([batch]) for batch in file.iter_batches(_BATCH))
            yield from _rows(file.schema_arrow, tables, job)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise HfKaError(f"{path} is not a sound Parquet file ({first_line(error)}). Fetch it again.") from error


def is_loaded(dataset: Dataset, job: Job) -> bool:
    """Whether reading would change nothing. The table under a selection is checked whole, which is faster."""
    if job.columns or dataset.features != features_of(job.langs) or dataset.format["type"] or not len(dataset):
        return False
    for batch in dataset.data.table.to_batches(max_chunksize=50_000):
        for texts in batch[0].flatten() if len(job.langs) == 2 else batch.columns:
            sizes = pc.binary_length(texts)
            trimmed = pc.binary_length(pc.utf8_trim_whitespace(texts))
            visible = pc.greater(pc.binary_length(pc.utf8_trim(texts, INVISIBLE)), 0)
            sound = pc.and_(pc.and_(pc.equal(sizes, trimmed), visible), pc.less_equal(sizes, MAX_LINE))
            sound = pc.and_not(sound, pc.match_substring(texts, "\0"))
            if texts.null_count or not pc.all(sound, min_count=0).as_py():
                return False
    return True
