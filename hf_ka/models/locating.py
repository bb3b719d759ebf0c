"""Find a model's files and its commit, in a folder or on the Hub, with errors that name the cause."""

import os
from pathlib import Path
from typing import TypeGuard

import httpx2 as httpx
import torch
import yaml
from huggingface_hub import constants, errors, hf_hub_download, metadata_load
from huggingface_hub.utils import parse_ratelimit_headers
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt
from transformers.modeling_utils import load_state_dict

from hf_ka.errors import HfKaError
from hf_ka.models.memory import with_values
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

# ----------------------------------------------------------------------------------------------------------------------
# Wait out the Hub's rate limits and passing faults, in downloads and in uploads.

ATTEMPTS = 7  # the pauses between them double, and add up to two minutes
_LONGEST_PAUSE = 301  # seconds; the Hub's rate limits start again every five minutes
_LASTING_SERVER_FAULTS = (501, 505, 507)


def _response_behind(error: BaseException | None) -> httpx.Response | None:
    if isinstance(error, errors.HfHubHTTPError):
        return error.response

    # transformers wraps the client's errors in a plain OSError. The client's own subclasses follow its own retries.
    if error is not None and type(error) is OSError:
        return _response_behind(error.__cause__)
    return None


def _may_pass(error: BaseException) -> bool:
    response = _response_behind(error)
    if response is None:
        return False
    status = response.status_code
    return status == 429 or (status >= 500 and status not in _LASTING_SERVER_FAULTS)


def _pause(attempt: RetryCallState) -> float:
    """The seconds to wait before the next attempt."""
    response = _response_behind(attempt.outcome.exception() if attempt.outcome else None)
    assert response is not None

    seconds = 2**attempt.attempt_number
    limit = parse_ratelimit_headers(response.headers)
    if response.status_code == 429 and limit is not None:
        seconds = limit.reset_in_seconds + 1
    elif response.headers.get("Retry-After", "").isdecimal():
        seconds = int(response.headers["Retry-After"])
    return min(seconds, _LONGEST_PAUSE)


def _announce(attempt: RetryCallState) -> None:
    logger.warning("The Hub is busy. Trying again in %d seconds.", attempt.upcoming_sleep)


# For a function that may be repeated: the Hub can fail after it has done what was asked.
outlasts_busy_hub = retry(
    retry=retry_if_exception(_may_pass),
    wait=_pause,
    stop=stop_after_attempt(ATTEMPTS),
    before_sleep=_announce,
    reraise=True,
)


# ----------------------------------------------------------------------------------------------------------------------
# Find the files.

CONVERTED_WEIGHTS = "model.bin"


def is_converted(model: object) -> TypeGuard[str | Path]:
    """Whether `model` names a CTranslate2 folder."""
    return isinstance(model, str | Path) and os.path.isfile(Path(model).expanduser() / CONVERTED_WEIGHTS)


def locate(name: str | Path, revision: str | None = None) -> Path:
    """The folder with the model's config.json: its own, a run folder's `model/`, or a snapshot in the Hub cache."""
    path = Path(name).expanduser()
    if path.is_dir():
        for folder in (path, path / "model"):
            if (folder / "config.json").is_file():
                return folder
        raise HfKaError(f"{name} holds no config.json. Name a folder written by save_pretrained, or a Hub id.")

    if path.exists():
        raise HfKaError(f"{name} is a file. Name the model's folder, or a Hub id.")

    try:
        config_file = _download(name, "config.json", revision)
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise HfKaError(_why_not_found(str(name), revision, error)) from error
    return config_file.parent


@outlasts_busy_hub
def _download(name: str | Path, filename: str, revision: str | None) -> Path:
    return Path(hf_hub_download(str(name), filename, revision=revision))


def _why_not_found(name: str, revision: str | None, error: BaseException) -> str:
    """The cause and the remedy of a failed download, for the user."""
    if isinstance(error, errors.HFValidationError):
        return f"There is no folder {name}, and it is not a Hub id. Check the path."
    if isinstance(error, errors.GatedRepoError):
        return f"{name} is gated. Accept its terms on its Hub page, then log in with `hf auth login`."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name} has no revision {revision!r} on the Hub. Name a branch, tag or commit that it has."
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"{name} has no config.json on the Hub, so it is no transformers model. Check the name."

    if isinstance(error, errors.RepositoryNotFoundError) or _http_status(error) in (401, 403, 404):
        return (
            f"{name} is neither a folder nor a model that the Hub shows you. "
            "Check the name; for a private model, log in with `hf auth login`."
        )

    if constants.HF_HUB_OFFLINE:
        return f"{name} is neither a folder nor in the Hub cache, and offline mode is on. Unset HF_HUB_OFFLINE."
    return f"{name} is neither a folder nor in the Hub cache, and the Hub cannot be reached. Check the network."


def _http_status(error: BaseException) -> int | None:
    """The status of the response behind an error, if there was one."""
    cause = error.__cause__ or error
    response = getattr(cause, "response", None)
    return getattr(response, "status_code", None)


def is_hub_id(model: object) -> TypeGuard[str]:
    """Whether `model` is a name that is not a path on this machine."""
    return isinstance(model, str) and not Path(model).expanduser().exists()


def hub_revision(name: str | Path, revision: str | None = None) -> str | None:
    """The commit that a Hub id resolves to; None for a folder."""
    if Path(name).expanduser().is_dir():
        return None
    return locate(name, revision).name  # the Hub cache names each snapshot after its commit


def loaded_revision(model: torch.nn.Module) -> str | None:
    """The Hub commit that a model was loaded from. transformers keeps no note of it, so the cached weights must tell.

    Where they cannot, it is the newest commit. None for a model from a folder or from nowhere.
    """
    name = getattr(model, "name_or_path", "")
    if not name or not is_hub_id(name):
        return None

    try:
        newest = hub_revision(name)
    except HfKaError:
        newest = None

    snapshots = _cached_snapshots(name, newest)
    if len(snapshots) == 1:
        return snapshots[0].name

    for snapshot in snapshots:
        if _holds_weights_of(snapshot, model):
            return snapshot.name
    return newest


def _cached_snapshots(name: str, newest: str | None) -> list[Path]:
    """The model's snapshots that hold weights: first that of the commit `newest`, and then the latest downloads."""
    folder = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}" / "snapshots"
    snapshots = [snapshot for snapshot in folder.glob("*") if _weight_files(snapshot)]
    return sorted(snapshots, key=lambda snapshot: (snapshot.name == newest, snapshot.stat().st_mtime), reverse=True)


def _weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def _holds_weights_of(snapshot: Path, model: torch.nn.Module) -> bool:
    """Whether the snapshot and the model agree on every weight that both have."""
    loaded = model.state_dict()
    for file in _weight_files(snapshot):
        for name, stored in load_state_dict(str(file)).items():
            if name not in loaded:
                continue
            ours = with_values(model, name, loaded[name]).cpu()
            if not torch.equal(stored.to(ours.dtype), ours):
                return False
    return True


def optional_file(name: str | Path, filename: str, revision: str | None = None) -> Path | None:
    """A file beside the weights, if the model has it."""
    if Path(name).expanduser().is_dir():
        path = locate(name) / filename
        return path if path.is_file() else None

    try:
        return _download(name, filename, revision)
    except (OSError, ValueError, errors.EntryNotFoundError, httpx.HTTPError):
        return None


def license_of(name: str | Path, revision: str | None = None) -> str | None:
    """The licence that the model's card declares. Several are joined with commas."""
    try:
        card = optional_file(name, "README.md", revision)
        metadata = metadata_load(card) if card else None
    except (OSError, ValueError, yaml.YAMLError):
        return None

    declared = metadata.get("license") if metadata else None
    if declared is None:
        return None
    if isinstance(declared, list):
        return ", ".join(str(license_name) for license_name in declared)
    return str(declared) if declared else ""
