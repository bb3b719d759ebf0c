"""Load a corpus from wherever it is."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from datasets import Dataset

from hf_ka.data.building import build
from hf_ka.data.formats import ENDINGS, arrow, ending
from hf_ka.data.job import Job
from hf_ka.data.report import Report
from hf_ka.data.sources import CorpusSource, open_source
from hf_ka.data.sources.paths import pick_files, siblings
from hf_ka.data.text import read_lines
from hf_ka.errors import HfKaError

_READING = "_hf_ka_reading"


def load_parallel(
    source: CorpusSource,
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
    """Read sentence pairs from a file, a folder, the Hub or memory.

    Rows that cannot be used are dropped whole, counted by reason and logged as a warning.

    Args:
        source: A file; a prefix (`data/train` for train.en and train.de); a tuple of two files; a dataset folder;
            a Hub id; a Dataset or DatasetDict; or a list of pairs or of dicts.
        source_lang: The language to translate from, in any usual spelling: `en`, `eng_Latn` or `English`.
        target_lang: The language to translate into.
        split: Of a dataset that has several. The default is `train`.
        config: Of a Hub dataset. The default is the one named after the two languages.
        format: text, tsv, csv, xlsx, json, jsonl, parquet, tmx, tbx, xliff, po or wmt, where the file's name misleads.
        encoding: Of a text file that is not Unicode.
        delimiter: Between the columns of a table.
        columns: The source's and the target's: names, or numbers from 1 for a table without a header.
        sheet: Of a workbook: its name, or its number from 1.

    Returns:
        A Dataset with one `translation` column, keyed by the two languages as they were given.

    Raises:
        HfKaError: If the source cannot be found, is ambiguous, or holds no usable pair.

    Example:
        >>> pairs = load_parallel([("Good morning.", "Guten Morgen.")], "en", "de")
        >>> pairs[0]["translation"]["de"]
        'Guten Morgen.'
    """
    job = Job((source_lang, target_lang), split, config, format, encoding, delimiter, columns, sheet)
    return load(source, job)


def load_monolingual(
    source: CorpusSource,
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
    """Read sentences in one language.

    Args:
        source: A text file, a list of sentences, or anything that `load_parallel` reads.
        lang: Completes a prefix, picks a side of a parallel corpus, and tells which Windows code page to expect.
        split: Of a dataset that has several. The default is `train`.
        config: Of a Hub dataset.
        format: As in `load_parallel`, where the file's name misleads.
        encoding: Of a text file that is not Unicode.
        delimiter: Between the columns of a table.
        columns: The one column to read: its name, or its number from 1 for a table without a header.
        sheet: Of a workbook: its name, or its number from 1.

    Returns:
        A Dataset with one `text` column.

    Raises:
        HfKaError: If the source cannot be found, is ambiguous, or holds no usable text.

    Example:
        >>> load_monolingual(["Good morning.", "Thank you."])[1]
        {'text': 'Thank you.'}
    """
    job = Job((lang or "",), split, config, format, encoding, delimiter, columns, sheet)
    return load(source, job)


def load(source: CorpusSource, job: Job) -> Dataset:
    """The corpus, with warnings about whatever was dropped or doubtful."""
    dataset = read(source, job)
    job.report.warn()
    return dataset


def read(source: CorpusSource, job: Job) -> Dataset:
    """The corpus, with the account of its reading left in `job.report`."""
    found = open_source(source, job)

    if isinstance(found, Dataset):
        # A saved folder is copied even if it is clean: it may be overwritten while a run has it mapped.
        was_given_in_memory = "format" not in job.report.choices
        if was_given_in_memory and arrow.is_loaded(found, job):
            job.report.kept = len(found)
            return found
        found = arrow.read_dataset(found, job)

    dataset = build(found, job)
    if not job.report.kept:
        raise _empty_corpus_error(job.report)
    if job.for_a_run:
        setattr(dataset, _READING, (dataset._fingerprint, job.report))
    return dataset


def reading_of(dataset: Dataset) -> Report | None:
    """Of a corpus that was read for a run, and has not been changed since."""
    fingerprint, report = getattr(dataset, _READING, (None, None))
    return report if fingerprint == dataset._fingerprint else None


def _empty_corpus_error(report: Report) -> HfKaError:
    reasons = "; ".join(report.describe(report.drops))
    why = f" All was dropped: {reasons}." if reasons else ""
    return HfKaError(f"The corpus is empty: {report.name} holds no usable text.{why} Check the file and its format.")


def load_pairs_or_sources(source: CorpusSource, job: Job) -> Dataset:
    """Pairs in a `translation` column if `source` has both of the job's languages, and else sources in `text`."""
    sources_job = replace(job, langs=job.langs[:1], columns=None, delimiter=None, report=Report())
    if _is_plain_text(source, job):
        return load(source, replace(sources_job, format=None))

    try:
        return load(source, job)
    except HfKaError as as_pairs:
        if _has_two_files(source, job):  # they are meant as pairs, and something is wrong with them
            raise
        try:
            return load(source, sources_job)
        except HfKaError:
            raise as_pairs from None


def _is_plain_text(source: CorpusSource, job: Job) -> bool:
    """A file of one sentence a line. Read as a table, its commas could pass for columns."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    if not path.is_file() or ending(path) in (*ENDINGS, "xml"):
        return False

    first_line = next(iter(read_lines(path, job.encoding, lang=job.langs[0])), "")
    return not any(separator in first_line for separator in ("\t", " ||| ", job.delimiter or "\t"))


def _has_two_files(source: CorpusSource, job: Job) -> bool:
    if isinstance(source, str | os.PathLike):
        return pick_files(siblings(Path(source).expanduser()), job) is not None
    if isinstance(source, tuple | list) and len(source) == 2:
        return any(isinstance(item, str | os.PathLike) and os.path.exists(item) for item in source)
    return False
