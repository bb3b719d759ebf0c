"""Read text that may come with its translations or without them."""

import os
from dataclasses import replace
from pathlib import Path

from datasets import Dataset

from hf_ka.data.formats import ENDINGS, ending
from hf_ka.data.job import Job
from hf_ka.data.loading import load
from hf_ka.data.report import Report
from hf_ka.data.sources import CorpusSource
from hf_ka.data.sources.paths import pick_files, siblings
from hf_ka.data.text import read_lines
from hf_ka.errors import HfKaError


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
