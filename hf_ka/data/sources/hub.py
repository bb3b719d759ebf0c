"""Datasets on the Hugging Face Hub."""

import re

import datasets
from huggingface_hub import constants, errors

from hf_ka.data.job import Job
from hf_ka.data.sources.splits import choose_config, choose_split
from hf_ka.errors import HfKaError, first_line

HUB_PREFIX = "hf://datasets/"


def from_hub(name: str, job: Job) -> datasets.Dataset:
    """The config and the split of a Hub dataset that the job asks for."""
    job.report.choose("format", "Hub dataset")
    try:
        # The prefix keeps `datasets` from taking the name for a folder, or for one of its builders such as `csv`.
        config, splits = _load(HUB_PREFIX + name, job)
    except (HfKaError, MemoryError):
        raise
    except Exception as error:  # a stranger's repository fails in every way
        raise HfKaError(_explain(name, error)) from error

    if config:
        job.report.choose("config", config)
    return splits[choose_split(list(splits), job)]


def _load(address: str, job: Job) -> tuple[str | None, datasets.DatasetDict]:
    # A config that was named goes unchecked, because without a network the list of configs is not known.
    config = job.config or choose_config(datasets.get_dataset_config_names(address), job)
    try:
        return config, datasets.load_dataset(address, config)
    except ValueError as error:
        if "BuilderConfig" in str(error):
            # The named config does not exist. This raises the error that lists those that do.
            choose_config(datasets.get_dataset_config_names(address), job)

        # Without a network, this message is the only list of the cached configs that `datasets` gives.
        cached = re.search("configurations in the cache: (.+)", str(error))
        if cached is None:
            raise
        config = choose_config(cached[1].split(", "), job)
        return config, datasets.load_dataset(address, config)


def _causes(error: BaseException | None) -> list[BaseException]:
    """An error and all that led to it."""
    causes: list[BaseException] = []
    while error is not None and error not in causes:
        causes.append(error)
        error = error.__cause__ or error.__context__
    return causes


def _http_status(error: BaseException) -> int:
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None) or 0


def _is_network_failure(error: BaseException) -> bool:
    # The HTTP client's error is matched by name, since which client is used is the libraries' own choice.
    is_transport_error = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_transport_error or isinstance(error, ConnectionError | TimeoutError) or _http_status(error) >= 429


def _explain(name: str, error: Exception) -> str:
    """Why a dataset could not be loaded, and what to do about it."""
    causes = _causes(error)

    if any(isinstance(cause, errors.GatedRepoError) for cause in causes) or "gated dataset" in str(error):
        return f"{name} is gated. Accept its terms on its Hub page, then log in with `hf auth login`."
    if "scripts are no longer supported" in str(error):
        return f"{name} is a loading script, which `datasets` no longer runs. Name a copy that holds data files."
    if constants.HF_HUB_OFFLINE or datasets.config.HF_HUB_OFFLINE:
        return f"{name} is neither a file nor in the datasets cache, and offline mode is on. Unset HF_HUB_OFFLINE."
    if any(map(_is_network_failure, causes)):
        return f"{name} is neither a file nor in the datasets cache, and the Hub cannot be reached. Check the network."

    is_hidden = any(_http_status(cause) in (401, 403, 404) for cause in causes)
    if is_hidden or isinstance(error, datasets.exceptions.DatasetNotFoundError):
        return (
            f"{name} is neither a file, a prefix of files, nor a dataset that the Hub shows you. "
            "Check the name; for a private dataset, log in with `hf auth login`."
        )
    return f"The dataset {name} cannot be loaded: {first_line(error.__cause__ or error)}. Download its files instead."
