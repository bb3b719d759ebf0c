"""Find a model's files and its commit, in a folder or on the Hub, with errors that name the cause."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2 as httpx
import torch
import yaml
from huggingface_hub import constants, errors, hf_hub_download, metadata_load
from transformers.modeling_utils import load_state_dict

from hf_ka.errors import HfKaError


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
        return Path(hf_hub_download(str(name), "config.json", revision=revision)).parent
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise HfKaError(_why_not_found(str(name), revision, error)) from error


def _why_not_found(name: str, revision: str | None, error: BaseException) -> str:
    if isinstance(error, errors.HFValidationError):
        return f"There is no folder {name}, and it is not a Hub id. Check the path."
    if isinstance(error, errors.GatedRepoError):
        return f"{name} is gated. Accept its terms on its Hub page, then log in with `hf auth login`."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name} has no revision {revision!r} on the Hub. Name a branch, tag or commit that it has."
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"{name} has no config.json on the Hub, so it is no transformers model. Check the name."
    status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
    if isinstance(error, errors.RepositoryNotFoundError) or status in (401, 403, 404):
        return (
            f"{name} is neither a folder nor a model that the Hub shows you. "
            "Check the name; for a private model, log in with `hf auth login`."
        )
    if constants.HF_HUB_OFFLINE:
        return f"{name} is neither a folder nor in the Hub cache, and offline mode is on. Unset HF_HUB_OFFLINE."
    return f"{name} is neither a folder nor in the Hub cache, and the Hub cannot be reached. Check the network."


def is_hub_id(model: Any) -> bool:
    return isinstance(model, str) and not Path(model).expanduser().exists()


def hub_revision(name: str | Path, revision: str | None = None) -> str | None:
    """The commit that a Hub id resolves to; None for a folder."""
    return None if Path(name).expanduser().is_dir() else locate(name, revision).name


def loaded_revision(model: Any) -> str | None:
    """The Hub commit that a model was loaded from. transformers keeps no note of it, so the cached weights must tell.

    Where they cannot, it is the newest commit. None for a model from a folder or from nowhere.
    """
    name = getattr(model, "name_or_path", "")
    if not name or not is_hub_id(name):
        return None
    newest = None
    with suppress(HfKaError):
        newest = hub_revision(name)
    cache = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}" / "snapshots"
    cached = [snapshot for snapshot in cache.glob("*") if _weight_files(snapshot)]
    cached.sort(key=lambda snapshot: (snapshot.name == newest, snapshot.stat().st_mtime), reverse=True)
    return next((snapshot.name for snapshot in cached if len(cached) == 1 or _holds(snapshot, model)), newest)


def _weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def _holds(snapshot: Path, model: Any) -> bool:
    ours = model.state_dict()
    return all(
        torch.equal(tensor.to(ours[name].dtype), ours[name].cpu())
        for file in _weight_files(snapshot)
        for name, tensor in load_state_dict(str(file)).items()
        if name in ours
    )


def optional_file(name: str | Path, filename: str, revision: str | None = None) -> Path | None:
    """A file beside the weights, if the model has it."""
    if Path(name).expanduser().is_dir():
        path = locate(name) / filename
        return path if path.is_file() else None
    try:
        return Path(hf_hub_download(str(name), filename, revision=revision))
    except (OSError, ValueError, errors.EntryNotFoundError, httpx.HTTPError):
        return None


def license_of(name: str | Path, revision: str | None = None) -> str | None:
    """The licence that the model's card declares."""
    try:
        card = optional_file(name, "README.md", revision)
        declared = (card and metadata_load(card) or {}).get("license")
    except (OSError, ValueError, yaml.YAMLError):
        return None
    return ", ".join(map(str, declared)) if isinstance(declared, list) else declared and str(declared)
