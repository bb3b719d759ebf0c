"""Load a corpus from wherever it is."""

from pathlib import Path
from typing import Any

from datasets import Dataset

from hf_ka.data.formats import aligned, po
from hf_ka.data.job import Job
from hf_ka.data.store import build, features_of
from hf_ka.errors import HfKaError


def load(source: Any, job: Job) -> Dataset:
    rows: Any
    if isinstance(source, Dataset):
        if source.features == features_of(job.langs):
            return source
        source = list(source)
    if isinstance(source, list):
        records = (row.get("translation", row) if isinstance(row, dict) else row for row in source)
        rows = enumerate(
            (
                [r.get(k or "text") for k in job.langs] if isinstance(r, dict) else [r] if isinstance(r, str) else r
                for r in records
            ),
            1,
        )
    elif isinstance(source, tuple):
        rows = aligned.read([Path(p) for p in source], job)
    elif str(source).endswith(".po"):
        rows = po.read(Path(source), job)
    elif len(job.langs) == 1 and Path(source).is_file():
        rows = aligned.read([Path(source)], job)
    else:
        paths = [Path(f"{source}.{lang}") for lang in job.langs]
        rows = aligned.read([p if p.exists() else Path(f"{p}.gz") for p in paths], job)
    dataset = build(rows, job)
    job.report.warn()
    if not len(dataset):
        raise HfKaError("The corpus is empty.")
    return dataset


def load_parallel(source: Any, source_lang: str, target_lang: str, **options: Any) -> Dataset:
    return load(source, Job((source_lang, target_lang), **options))


def load_monolingual(source: Any, lang: str | None = None, **options: Any) -> Dataset:
    return load(source, Job((lang or "",), **options))
