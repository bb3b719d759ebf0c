"""Pair the texts of two files, one a language, by a key such as a message's name or a segment's id."""

from collections.abc import Sequence
from pathlib import Path

from hf_ka.data.job import Job, Rows
from hf_ka.data.report import Place
from hf_ka.errors import HfKaError

# For each key, the place of its text in the file and the text itself.
KeyedTexts = dict[object, tuple[Place, object]]


def join(sources: KeyedTexts, targets: KeyedTexts, paths: Sequence[Path], job: Job) -> Rows:
    """The pairs in the order of the source file. A key that only one file has is counted."""
    if targets and sources.keys().isdisjoint(targets):
        raise HfKaError(
            f"{paths[0]} has {len(sources):,} texts and {paths[1]} has {len(targets):,}, and they share no key, so "
            "they are not aligned. Check that one translates the other."
        )

    for key, (place, source) in sources.items():
        if key in targets:
            _, target = targets[key]
            yield place, (source, target)
        else:
            job.report.drop("only in the source file", place)

    for key, (place, _) in targets.items():
        if key not in sources:
            job.report.drop("only in the target file", place)
