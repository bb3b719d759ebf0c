"""One sentence a line, one file a language."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from hf_ka.data.job import Job, Rows
from hf_ka.data.text import job_lines
from hf_ka.errors import HfKaError


def read(paths: Sequence[Path], job: Job) -> Rows:
    """Line n of each file, for every n."""
    job.report.choose("format", "text, one sentence a line")
    files = [job_lines(path, job, [lang]) for path, lang in zip(paths, job.langs, strict=True)]

    rows = zip_longest(*files)
    for number, lines in enumerate(rows, 1):
        if None in lines:
            _check_extra_lines(chain([lines], rows), number - 1, paths, job)
            return
        yield number, lines


def _check_extra_lines(rows: Iterable[Sequence[str | None]], shared: int, paths: Sequence[Path], job: Job) -> None:
    """After `shared` lines one file has ended. Editors leave blank lines at the end, and those shift nothing."""
    counts = [shared] * len(paths)
    has_text = False
    for lines in rows:
        for side, line in enumerate(lines):
            if line is not None:
                counts[side] += 1
                has_text = has_text or bool(line.strip())

    if has_text:
        raise HfKaError(
            f"{paths[0]} has {counts[0]:,} lines but {paths[1]} has {counts[1]:,}, so they are not aligned. "
            "Line n of one must translate line n of the other: look for a sentence that was split or lost."
        )
    for number in range(shared + 1, max(counts) + 1):
        job.report.drop("blank", number)
