"""Load a corpus from wherever it is."""

from collections.abc import Sequence
from typing import Any

from datasets import Dataset

from hf_ka.data.building import build
from hf_ka.data.formats import arrow
from hf_ka.data.job import Job
from hf_ka.data.sources import open_source
from hf_ka.errors import HfKaError


def read(source: Any, job: Job) -> Dataset:
    """The corpus, with the account of its reading left in `job.report`."""
    report = job.report
    found = open_source(source, job)
    if isinstance(found, Dataset):
        # A saved folder is copied all the same: it may be overwritten while a run has it mapped.
        if not report.choices.get("format") and arrow.is_loaded(found, job):
            report.kept = len(found)
            return found
        found = arrow.read_dataset(found, job)
    dataset = build(found, job)
    if not report.kept:
        why = f" All was dropped: {'; '.join(report.describe(report.drops))}." if report.drops else ""
        raise HfKaError(f"The corpus is empty: {report.name} holds no usable text.{why} Check the file and its format.")
    return dataset


def load(source: Any, job: Job) -> Dataset:
    dataset = read(source, job)
    job.report.warn()
    return dataset


def load_parallel(
    source: Any,
    source_lang: str,
    target_lang: str,
    *,
    split: str | None = None,
    config: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    columns: Sequence[str | int] | None = None,
    sheet: str | int | None = None,
) -> Dataset:
    """Read sentence pairs into a Dataset with one `translation` column, keyed by the two languages as given.

    Rows that cannot be used are dropped whole, counted by reason and logged as a warning.

    Args:
        source: A file; a prefix (`data/train` for train.en and train.de); a tuple of two files; a dataset folder;
            a Hub id; a Dataset or DatasetDict; or a list of pairs or of dicts.
        split: Of a dataset that has several. The default is `train`.
        config: Of a Hub dataset. The default is the one named after the two languages.
        format: text, tsv, csv, xlsx, json, jsonl, parquet, tmx, xliff or po, where the file's name misleads.
        encoding: Of a text file that is not Unicode.
        delimiter: Between the columns of a table.
        columns: The source's and the target's: names, or numbers from 1 for a table without a header.
        sheet: Of a workbook: its name, or its number from 1.
    """
    return load(source, Job((source_lang, target_lang), split, config, format, encoding, delimiter, columns, sheet))


def load_monolingual(
    source: Any,
    lang: str | None = None,
    *,
    split: str | None = None,
    config: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    columns: Sequence[str | int] | None = None,
    sheet: str | int | None = None,
) -> Dataset:
    """Read sentences into a Dataset with one `text` column. The options are those of `load_parallel`.

    `lang` completes a prefix, picks a side of a parallel corpus, and tells which Windows code page to expect.
    """
    return load(source, Job((lang or "",), split, config, format, encoding, delimiter, columns, sheet))
