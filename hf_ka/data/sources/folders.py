"""Folders: from `save_to_disk`, with files named after splits or languages, or copies of a dataset repository."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import datasets

from hf_ka.data.formats import ENDINGS, KEYED_ENDINGS, ending, plain_name, read_files
from hf_ka.data.job import Job, Rows
from hf_ka.data.labels import language_in, names_a_language
from hf_ka.data.report import listed
from hf_ka.data.sources.paths import files_of, pick_files, siblings
from hf_ka.data.sources.splits import SPLITS, choose_config, choose_split, split_names
from hf_ka.errors import HfKaError, first_line

_SPLIT_NAMES = tuple(chain.from_iterable(SPLITS.values()))


def open_folder(folder: Path, job: Job) -> datasets.Dataset | Rows:
    """The split of a folder that the job asks for."""
    if (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file():
        return _saved_dataset(folder, job)

    paths = None if job.config else _files_named_after_split(folder, job)
    if paths:
        job.split = None  # it is chosen now, so a JSON reader must not look for it inside the file
        return read_files(paths, job)

    shards = [] if job.config else _files_by_language(folder, job)
    shards = shards or [[path] for path in _repository_files(folder, job)]
    job.split = None
    return _read_shards(shards, job)


def _saved_dataset(folder: Path, job: Job) -> datasets.Dataset:
    job.report.choose("format", "save_to_disk folder")
    try:
        saved = datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError) as error:
        raise HfKaError(f"{folder} is not a whole saved dataset ({first_line(error)}). Save it again.") from error

    if isinstance(saved, dict):
        return saved[choose_split(list(saved), job)]
    return saved


def _has_dataset_card(folder: Path) -> bool:
    return (folder / "README.md").exists()


def _files_named_after_split(folder: Path, job: Job) -> list[Path] | None:
    """Such as train.en and train.de, or dev.csv."""
    for split in split_names(job):
        paths = files_of(folder / split, job)
        if paths:
            job.report.choose("split", split)
            return paths

    # If only other splits have files, say which. A dataset card may keep this one elsewhere.
    present = [split for split in chain.from_iterable(SPLITS.values()) if siblings(folder / split)]
    is_folder_of_one_split = present == [folder.absolute().name]
    if present and not _has_dataset_card(folder) and not is_folder_of_one_split:
        job.split = split_names(job)[0]
        choose_split(present, job)
    return None


def _data_files(folder: Path, job: Job) -> dict[str, list[Path]]:
    """The files of each split, as `datasets` finds them."""
    address = str(folder.absolute())
    try:
        config = choose_config(datasets.get_dataset_config_names(address), job)
        files = datasets.load_dataset_builder(address, config).config.data_files
    except HfKaError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise HfKaError(
            f"{folder} is a folder with no corpus that can be told apart ({first_line(error)}). "
            f"Name a file in it, or a prefix such as {folder / 'train'}."
        ) from error

    return {str(split): list(map(Path, paths)) for split, paths in files.items()}


def _repository_files(folder: Path, job: Job) -> list[Path]:
    """The files of one split in a copy of a dataset repository. Our own readers then read them."""
    by_split = _data_files(folder, job)
    paths = by_split[choose_split(list(by_split), job)]

    readable = set(ENDINGS) if job.is_parallel else {*ENDINGS, "txt"}
    has_unreadable = any(ending(path) not in readable for path in paths)

    # Among files of several formats `datasets` takes the commonest, and says nothing of the rest.
    taken = {path.name for path in chain.from_iterable(by_split.values())}
    beside = sorted(path for path in paths[0].parent.iterdir() if path.is_file())
    has_passed_over = any(ending(path) in ENDINGS and path.name not in taken for path in beside)

    if has_unreadable or (has_passed_over and not _has_dataset_card(folder)):
        names = listed([path.name for path in beside])
        raise HfKaError(f"{folder} holds {names}. Name one of them, or the prefix that a pair of them shares.")
    return paths


def _read_shards(shards: Sequence[Sequence[Path]], job: Job) -> Rows:
    """Each shard is one file, or one file a language."""
    for paths in shards:
        job.report.part = f"{paths[0].name}:" if len(shards) > 1 else ""
        yield from read_files(paths, job)


def _files_by_language(folder: Path, job: Job) -> list[list[Path]]:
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
