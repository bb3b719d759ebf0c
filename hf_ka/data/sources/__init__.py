"""From whatever a user names to a Dataset, or to the rows of its files."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from datasets import Dataset

from hf_ka.data import records
from hf_ka.data.formats import ENDINGS, ending, read_file, read_files
from hf_ka.data.job import Job, Rows
from hf_ka.data.sources.folders import open_folder
from hf_ka.data.sources.hub import HUB_PREFIX, from_hub
from hf_ka.data.sources.paths import check_is_whole, check_order, files_of
from hf_ka.data.sources.splits import choose_split
from hf_ka.errors import HfKaError

# A path, a prefix or a Hub id; a Dataset; a DatasetDict; two paths; or a list of pairs, dicts or sentences.
CorpusSource: TypeAlias = str | os.PathLike[str] | Dataset | Mapping[str, Dataset] | Iterable[object]


def open_source(source: CorpusSource, job: Job) -> Dataset | Rows:
    """The Dataset that `source` is or names, or else its unchecked rows."""
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_named(source, job)

    paths = _two_paths(source)
    if paths and job.is_parallel:
        job.report.name = f"{paths[0]} and {paths[1]}"
        check_order(paths, job)
        return read_files(paths, job)

    if isinstance(source, Mapping):
        if source and all(isinstance(split, Dataset) for split in source.values()):
            return source[choose_split(list(source), job)]
    # A pandas DataFrame is iterable too, but gives its column names.
    elif isinstance(source, Iterable) and not isinstance(source, bytes) and not hasattr(source, "columns"):
        job.report.name = "the list"
        job.report.unit = "item"
        return records.select(enumerate(source, 1), job)

    raise HfKaError(
        f"A {type(source).__name__} is not a corpus. Give a path, a Hub id, a list of pairs or a Dataset "
        "(Dataset.from_dict and Dataset.from_pandas make one)."
    )


def _two_paths(source: object) -> list[Path] | None:
    if not isinstance(source, tuple | list) or len(source) != 2:
        return None
    if not all(isinstance(item, str | os.PathLike) for item in source):
        return None
    return [Path(os.path.expanduser(item)) for item in source]


def _open_named(source: str | os.PathLike[str], job: Job) -> Dataset | Rows:
    """A file, a folder, a prefix of files or a Hub dataset, tried in this order."""
    name = os.fspath(source)
    job.report.name = name
    if not name.strip():
        raise HfKaError("The corpus's name is empty. Name a file, a prefix of files or a Hub dataset.")
    if name.startswith(HUB_PREFIX):
        return from_hub(name.removeprefix(HUB_PREFIX), job)

    path = Path(os.path.expanduser(name))
    if os.path.exists(path) and not path.is_dir():
        check_is_whole(path, job)
        if ending(path) != "json":
            _refuse_split(job)
        return read_file(path, job)

    if path.is_dir() and not _is_prefix_of_two_files(path, job):
        return open_folder(path, job)

    paths = files_of(path, job)
    if paths:
        _refuse_split(job)
        return read_files(paths, job)

    if not isinstance(source, str) or not _could_be_hub_id(name, job):
        raise HfKaError(f"No file is named {name} or begins so. Check the path.")
    if "/" in name and path.parent.is_dir():
        raise HfKaError(
            f"No file is named {name} or begins so. Check the path; for a Hub dataset write {HUB_PREFIX}{name}."
        )
    return from_hub(name, job)


def _is_prefix_of_two_files(folder: Path, job: Job) -> bool:
    """train.en and train.de win over a folder named train beside them."""
    if not folder.name:
        return False
    try:
        paths = files_of(folder, job)
    except HfKaError:
        return False
    return paths is not None and len(paths) == 2


def _could_be_hub_id(name: str, job: Job) -> bool:
    has_file_ending = ending(Path(name)) in (*ENDINGS, "txt", "xml", "sgm", "sgml", *job.langs)
    return re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) is not None and not has_file_ending


def _refuse_split(job: Job) -> None:
    if job.split is not None:
        raise HfKaError(f"{job.report.name} has no splits, so {job.split!r} cannot be chosen. Leave the split out.")
