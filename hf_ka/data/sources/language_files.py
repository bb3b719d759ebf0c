"""Folders with one file for each language: FLORES, and an application's locale files."""

from collections import defaultdict
from itertools import chain
from pathlib import Path

from hf_ka.data.columns.labels import language_in
from hf_ka.data.columns.picking import names_a_language
from hf_ka.data.formats import ENDINGS, KEYED_ENDINGS, ending, plain_name
from hf_ka.data.job import Job
from hf_ka.data.report import listed
from hf_ka.data.sources.paths import pick_files
from hf_ka.data.sources.splits import SPLITS, choose_split
from hf_ka.errors import HfKaError

_SPLIT_NAMES = tuple(chain.from_iterable(SPLITS.values()))


def files_by_language(folder: Path, job: Job) -> list[list[Path]]:
    """For each part of the corpus, the file of each language. Empty if the folder is laid out otherwise."""
    paths = _files_named_after_languages(folder, job)
    return [paths] if paths else _files_in_folders_of_languages(folder, job)


def _files_named_after_languages(folder: Path, job: Job) -> list[Path] | None:
    """Such as dev/eng_Latn.dev or en.json, in the split that the job asks for."""
    by_split = {}
    for split, files in _files_by_split(folder).items():
        if any(names_a_language(label, job) for label in files):
            by_split[split] = files

    # A file that is named after a language may also be a whole corpus, or a shard of one.
    if all(len(files) == 1 for files in by_split.values()):
        return None

    files = by_split[choose_split(list(by_split), job)]
    paths = pick_files(files, job)
    may_be_shards = all(ending(path) in ENDINGS for path in files.values())
    if paths is None and not may_be_shards:
        wanted = " and ".join(map(repr, job.langs))
        raise HfKaError(
            f"{folder} does not have a file for each of {wanted}; it has {listed(list(files))}. Check the languages."
        )
    return paths


def _files_in_folders_of_languages(folder: Path, job: Job) -> list[list[Path]]:
    """Such as en/common.json and de/common.json, as i18next and browser extensions keep their messages."""
    if not job.is_parallel or job.split or (folder / "README.md").exists():
        return []

    subfolders = {path.name: path for path in sorted(folder.glob("*")) if path.is_dir() and language_in(path.name)}
    sides = pick_files(subfolders, job)
    if sides is None:
        return []

    source_names, target_names = ({path.name for path in side.glob("*") if ending(path) == "json"} for side in sides)
    unpaired = sorted(source_names ^ target_names)
    if unpaired:
        job.report.note(f"only one of the languages has {listed(unpaired)}")
    return [[side / name for side in sides] for name in sorted(source_names & target_names)]


def _files_by_split(folder: Path) -> dict[str, dict[str, Path]]:
    """For each split, its files by language. A file is in the split of its subfolder or else of its ending."""
    subfolders = [folder / split for split in _SPLIT_NAMES if (folder / split).is_dir()]

    found: dict[str, dict[str, Path]] = defaultdict(dict)
    for parent in [folder, *subfolders]:
        parent_name = parent.absolute().name
        # Sorted, so that a plain file wins over the archive it came from.
        for path in sorted(parent.glob("*")):
            parts = plain_name(path).split(".")
            splits = [part for part in parts if part in _SPLIT_NAMES]
            labels = [part for part in parts if part not in (*_SPLIT_NAMES, *KEYED_ENDINGS, "txt")]

            if len(labels) == 1 and language_in(labels[0]) and path.is_file():
                split = splits[0] if splits and parent == folder else parent_name
                found[split].setdefault(labels[0], path)
    return found
