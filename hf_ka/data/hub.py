"""Datasets on the Hub, and folders laid out as the `datasets` library lays them out."""

import re
from pathlib import Path

import datasets
from huggingface_hub import constants, errors

from hf_ka.data.job import Job
from hf_ka.data.splits import choose_config, choose_split
from hf_ka.errors import HfKaError, first_line


def _causes(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _explain(name: str, error: Exception) -> str:
    causes = _causes(error)
    statuses = {getattr(getattr(cause, "response", None), "status_code", None) or 0 for cause in causes}
    if any(isinstance(cause, errors.GatedRepoError) for cause in causes) or "gated dataset" in str(error):
        return f"{name} is gated. Accept its terms on its Hub page, then log in with `hf auth login`."
    if "scripts are no longer supported" in str(error):
        return f"{name} is a loading script, which `datasets` no longer runs. Name a copy that holds data files."
    if constants.HF_HUB_OFFLINE or datasets.config.HF_HUB_OFFLINE:
        return f"{name} is neither a file nor in the datasets cache, and offline mode is on. Unset HF_HUB_OFFLINE."
    unreachable = any(isinstance(cause, ConnectionError | TimeoutError) for cause in causes)
    unreachable = unreachable or any(kind.__name__ == "TransportError" for c in causes for kind in type(c).__mro__)
    if unreachable or max(statuses) >= 429:
        return f"{name} is neither a file nor in the datasets cache, and the Hub cannot be reached. Check the network."
    if isinstance(error, datasets.exceptions.DatasetNotFoundError) or statuses & {401, 403, 404}:
        return (
            f"{name} is neither a file, a prefix of files, nor a dataset that the Hub shows you. "
            "Check the name; for a private dataset, log in with `hf auth login`."
        )
    return f"The dataset {name} cannot be loaded: {first_line(error.__cause__ or error)}. Download its files instead."


def from_hub(name: str, job: Job) -> datasets.Dataset:
    job.report.choose("format", "Hub dataset")
    # The prefix keeps `datasets` from taking the name for a folder, or for one of its builders such as `csv`.
    address = f"hf://datasets/{name}"
    try:
        # A config that was named goes unchecked, because without a network the list of configs is not known.
        config = job.config or choose_config(datasets.get_dataset_config_names(address), job)
        try:
            splits = datasets.load_dataset(address, config)
        except ValueError as error:
            if "BuilderConfig" in str(error):
                choose_config(datasets.get_dataset_config_names(address), job)
            # Without a network, this message is the only list of the cached configs that `datasets` gives.
            if not (cached := re.search("configurations in the cache: (.+)", str(error))):
                raise
            config = choose_config(cached[1].split(", "), job)
            splits = datasets.load_dataset(address, config)
    except (HfKaError, MemoryError):
        raise
    except Exception as error:  # a stranger's repository fails in every way
        raise HfKaError(_explain(name, error)) from error
    if config:
        job.report.choose("config", config)
    return splits[choose_split(list(splits), job)]


def from_disk(folder: Path, job: Job) -> datasets.Dataset:
    job.report.choose("format", "save_to_disk folder")
    try:
        saved = datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError) as error:
        raise HfKaError(f"{folder} is not a whole saved dataset ({first_line(error)}). Save it again.") from error
    return saved[choose_split(list(saved), job)] if isinstance(saved, dict) else saved


def data_files(folder: Path, job: Job) -> dict[str, list[Path]]:
    """The files of each split in a copy of a dataset repository. Our own readers then read them."""
    try:
        config = choose_config(datasets.get_dataset_config_names(str(folder.absolute())), job)
        files = datasets.load_dataset_builder(str(folder.absolute()), config).config.data_files
    except HfKaError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise HfKaError(
            f"{folder} is a folder with no corpus that can be told apart ({first_line(error)}). "
            f"Name a file in it, or a prefix such as {folder / 'train'}."
        ) from error
    return {str(split): [Path(path) for path in paths] for split, paths in files.items()}
