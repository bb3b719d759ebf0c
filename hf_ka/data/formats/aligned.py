"""One sentence a line, one file a language."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from hf_ka.data.job import Job, Rows
from hf_ka.data.text import job_lines
from hf_ka.errors import HfKaError


def read(paths: Sequence[Path], job: Job) -> Rows:
    job.report.choose("format", "text, one sentence a line")
    sides = [job_lines(path, job, [lang]) for path, lang in zip(paths, job.langs, strict=True)]
    rows = zip_longest(*sides)
    for number, row in enumerate(rows, 1):
        if None not in row:
            yield number, row
            continue
        longer = row.index(None) ^ 1
        counts = [number - 1] * 2
        counts[longer] += 1
        has_text = bool(row[longer].strip())
        for row in rows:
            counts[longer] += 1
            has_text = has_text or bool(row[longer].strip())
        # Editors leave blank lines at the end, and those shift nothing.
        if has_text:
            raise HfKaError(
                f"{paths[0]} has {counts[0]:,} lines but {paths[1]} has {counts[1]:,}, so they are not aligned. "
                "Line n of one must translate line n of the other: look for a sentence that was split or lost."
            )
        for blank in range(number, counts[longer] + 1):
            job.report.drop("blank", blank)
