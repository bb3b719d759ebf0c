"""From whatever a user names to a Dataset, or to the rows of its files."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from datasets import Dataset

from hf_ka.data import hub, records
from hf_ka.data.formats import ENDINGS, aligned, ending, read_file
from hf_ka.data.job import Job, Rows, listed
from hf_ka.data.paths import check_is_whole, check_order, files_of, siblings
from hf_ka.data.splits import SPLITS, choose_split, split_names
from hf_ka.errors import HfKaError

# A path, a prefix or a Hub id; a Dataset; a DatasetDict; two paths; or a list of pairs, dicts or sentences.
CorpusSource: TypeAlias = str | os.PathLike[str] | Dataset | Mapping[str, Dataset] | Iterable[object]

_HUB = "hf://datasets/"


def _aligned(paths: Sequence[Path], job: Job) -> Rows:
    for path in paths:
        job.report.choose("files", str(path))
    return aligned.read(paths, job)


def _found(paths: Sequence[Path], job: Job) -> Rows:
    if len(paths) == 2:
        return _aligned(paths, job)
    job.report.choose("files", str(paths[0]))
    return read_file(paths[0], job)


def _shards(paths: Sequence[Path], job: Job) -> Rows:
    for path in paths:
        job.report.part = f"{path.name}:" if len(paths) > 1 else ""
        yield from _found([path], job)


def _folder(folder: Path, job: Job) -> Dataset | Rows:
    if (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file():
        return hub.from_disk(folder, job)
    for split in () if job.config else split_names(job):
        if siblings(folder / split) and (paths := files_of(folder / split, job)):
            job.report.choose("split", split)
            job.split = None
            return _found(paths, job)
    known = [name for names in SPLITS.values() for name in names if siblings(folder / name)]
    has_card = (folder / "README.md").exists()
    if known and not job.config and not has_card:
        job.split = split_names(job)[0]
        choose_split(known, job)
    by_split = hub.data_files(folder, job)
    paths = by_split[choose_split(list(by_split), job)]
    # Among files of several formats `datasets` takes the commonest, and says nothing of the rest.
    taken = {path.name for files in by_split.values() for path in files}
    beside = sorted(path for path in paths[0].parent.iterdir() if path.is_file())
    passed_over = any(ending(path) in ENDINGS and path.name not in taken for path in beside)
    readable = (*ENDINGS, "txt") if len(job.langs) == 1 else ENDINGS
    if any(ending(path) not in readable for path in paths) or (passed_over and not has_card):
        names = listed([path.name for path in beside])
        raise HfKaError(f"{folder} holds {names}. Name one of them, or the prefix that a pair of them shares.")
    job.split = None
    return _shards(paths, job)


def _refuse_split(job: Job) -> None:
    if job.split is not None:
        raise HfKaError(f"{job.report.name} has no splits, so {job.split!r} cannot be chosen. Leave the split out.")


def _named(source: str | os.PathLike[str], job: Job) -> Dataset | Rows:
    name = job.report.name = os.fspath(source)
    if not name.strip():
        raise HfKaError("The corpus's name is empty. Name a file, a prefix of files or a Hub dataset.")
    if name.startswith(_HUB):
        return hub.from_hub(name.removeprefix(_HUB), job)
    path = Path(os.path.expanduser(name))
    if os.path.exists(path) and not path.is_dir():
        check_is_whole(path, job)
        if ending(path) != "json":
            _refuse_split(job)
        return read_file(path, job)
    if path.is_dir():
        try:
            paths = files_of(path, job) if path.name else None
        except HfKaError:
            paths = None
        if not paths or len(paths) != 2:
            return _folder(path, job)
    if paths := files_of(path, job):
        _refuse_split(job)
        return _found(paths, job)
    could_be_id = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)
    if could_be_id and ending(path) not in (*ENDINGS, "txt", *job.langs):
        if "/" not in name or not path.parent.is_dir():
            return hub.from_hub(name, job)
        raise HfKaError(f"No file is named {name} or begins so. Check the path; for a Hub dataset write {_HUB}{name}.")
    raise HfKaError(f"No file is named {name} or begins so. Check the path.")


def _is_two_files(source: Any, job: Job) -> bool:
    return (
        isinstance(source, tuple | list)
        and len(source) == len(job.langs) == 2
        and all(isinstance(item, str | os.PathLike) for item in source)
    )


def open_source(source: Any, job: Job) -> Dataset | Rows:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str | os.PathLike):
        return _named(source, job)
    if _is_two_files(source, job):
        paths = [Path(os.path.expanduser(item)) for item in source]
        job.report.name = f"{paths[0]} and {paths[1]}"
        check_order(paths, job)
        return _aligned(paths, job)
    if isinstance(source, Mapping) and source and all(isinstance(value, Dataset) for value in source.values()):
        return source[choose_split(list(source), job)]
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes) and not hasattr(source, "columns"):
        job.report.name, job.report.unit = "the list", "item"
        return records.select(enumerate(source, 1), job)
    raise HfKaError(
        f"A {type(source).__name__} is not a corpus. Give a path, a Hub id, a list of pairs or a Dataset "
        "(Dataset.from_dict and Dataset.from_pandas make one)."
    )
