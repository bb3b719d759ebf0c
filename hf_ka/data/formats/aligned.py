"""One sentence a line, one file a language."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from hf_ka.data.job import Job, Rows
from hf_ka.data.text import job_lines
from hf_ka.errors import HfKaError

# In the eBible corpus and its kind, this line means that its verse was translated together with the one above.
_RANGE = "<range>"

# IWSLT's training files, such as train.tags.en-de.en, describe each talk in lines of their own.
_TALK_DETAIL = re.compile(r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)\b[^<>]*>")

_NumberedLines = Iterator[tuple[int, Sequence[str]]]


def read(paths: Sequence[Path], job: Job) -> Rows:
    """Line n of each file, for every n."""
    job.report.choose("format", "text, one sentence a line")
    rows = _lines_side_by_side(paths, job)
    if all(".tags." in path.name for path in paths):
        rows = _without_talk_details(rows, job)
    return _with_ranges_joined(rows, job)


def _without_talk_details(rows: _NumberedLines, job: Job) -> _NumberedLines:
    for number, lines in rows:
        if all(map(_TALK_DETAIL.match, lines)):
            job.report.drop("describes a talk", number)
        else:
            yield number, lines


def _with_ranges_joined(rows: _NumberedLines, job: Job) -> Rows:
    """Each row together with the rows below it that continue a verse range on either side."""
    first_number = 0
    group: list[Sequence[str]] = []

    for number, lines in rows:
        if _RANGE not in map(str.strip, lines):
            if group:
                yield first_number, _joined(group)
            first_number = number
            group = [lines]
        elif not group or all(line.strip() == _RANGE for line in lines):
            job.report.drop("continues the verse above", number)
        else:
            job.report.remark("joined to the verse above", number)
            group.append(lines)

    if group:
        yield first_number, _joined(group)


def _joined(group: list[Sequence[str]]) -> Sequence[str]:
    if len(group) == 1:
        return group[0]

    sides = []
    for lines in zip(*group, strict=True):
        verses = [line.strip() for line in lines if line.strip() != _RANGE]
        # A side that lacks one of the verses does not translate the other, so it counts as blank.
        sides.append(" ".join(verses) if all(verses) else "")
    return sides


def _lines_side_by_side(paths: Sequence[Path], job: Job) -> _NumberedLines:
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
