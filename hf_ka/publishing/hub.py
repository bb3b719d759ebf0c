"""Publish a run or a model on the Hub. Nothing is written locally: the repository itself says what is missing."""

import logging
from pathlib import Path
from typing import Any

import httpx2 as httpx
from huggingface_hub import constants, errors

from hf_ka.errors import HfKaError, first_line
from hf_ka.files import json_text
from hf_ka.history.history import FILENAME, History
from hf_ka.history.origin import EVS_FILE
from hf_ka.publishing.card import make_card
from hf_ka.publishing.export import Files, is_model_file, model_files, public_history, weight_files
from hf_ka.publishing.licenses import license_warnings
from hf_ka.publishing.releases import Release, find_releases
from hf_ka.publishing.repository import Repository, sha256
from hf_ka.publishing.usage import Usage
from hf_ka.terminal import printable

logger = logging.getLogger(__name__)


def publish(
    folder: str | Path,
    repo_id: str,
    *,
    token: str | None = None,
    private: bool | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
) -> str:
    """Upload each kept student of a run, or one model, as a commit with a tag. Returns the model's address.

    Repeating it uploads only what is missing. `revision` is a branch, which is created if need be.
    """
    try:
        releases = find_releases(folder)
        # A folder that cannot be published should not leave an empty repository behind.
        model_files(releases[-1].folder)
        Usage(releases[-1].folder, releases[-1].history)
        for warning in license_warnings(public_history(releases[-1].history)):
            logger.warning("%s", printable(warning))
        repository = Repository(repo_id, token, private, revision)
        _upload(repository, releases, commit_message)
    except HfKaError:
        raise
    except Exception as error:  # the client wraps failed transfers in plain RuntimeErrors, and Xet has its own
        message = _explain(error, repo_id)
        raise HfKaError(message.replace(token.strip(), "***") if token and token.strip() else message) from error
    return repository.url


def _upload(repository: Repository, releases: list[Release], message: str | None) -> None:
    # Only those after the newest that is there, so that the branch never steps back.
    missing = []
    for release in reversed(releases):
        tag = _tag(repository, release)
        if tag in repository.tags:
            break
        missing.append((release, tag))
    for release, tag in reversed(missing):
        commit = repository.commit(_files(repository, release), message or _title(release), _is_ours)
        if tag:
            repository.tag(tag, commit)
    if missing:
        return
    if _has_moved_on(repository, releases[-1].history):
        logger.warning("%s has this student as %s, and has gone on from it since. It is left so.", repository.id, tag)
    else:
        repository.commit(_files(repository, releases[-1]), message or f"Update to {tag}, with its history", _is_ours)


def _tag(repository: Repository, release: Release) -> str | None:
    """A tag never moves. If other weights have the plain name, part of our hash is added to it."""
    weights = weight_files(release.folder)
    if release.tag is None or release.tag not in repository.tags or repository.holds(weights, release.tag):
        return release.tag
    return f"{release.tag}-{sha256(''.join(map(sha256, weights.values())).encode())[:8]}"


def _has_moved_on(repository: Repository, ours: History) -> bool:
    """Whether the branch holds a descendant of our best student."""
    if repository.is_new_branch or not ours.best.weights or not (path := repository.download(FILENAME)):
        return False
    theirs = History.load(path)
    passed = [stage["weights"] for run in theirs.lineage[len(ours.lineage) :] for stage in run["stages"]]
    return ours.best.weights in passed + [stage.weights for stage in theirs.stages if stage.kept][:-1]


def _files(repository: Repository, release: Release) -> Files:
    history, files = public_history(release.history), model_files(release.folder)
    files["README.md"] = str(make_card(release.folder, history, repository.id, repository.branch)).encode()
    if history.stages:
        files[FILENAME] = json_text(history.to_dict()).encode()
    if history.vocabulary:
        files[EVS_FILE] = json_text(history.vocabulary).encode()
    return files


def _is_ours(name: str) -> bool:
    """An earlier model's file could be loaded in place of the new one's."""
    return is_model_file(name) or name in (FILENAME, EVS_FILE, "pytorch_model.bin")


def _title(release: Release) -> str:
    if not release.history.stages:
        return "Upload the model"
    best = public_history(release.history).best
    return printable(f"Stage {best.index}: {best.label}")


def _explain(error: BaseException, repo_id: str) -> str:
    if isinstance(error, errors.HFValidationError):
        return f"{repo_id!r} is no name for a Hub repository. Write it as user/model, in letters, digits, - _ and ."
    if constants.HF_HUB_OFFLINE:
        return "Offline mode is on, so nothing can be uploaded. Unset HF_HUB_OFFLINE."
    cause: Any = error.__cause__ if isinstance(error, RuntimeError) and error.__cause__ else error
    status = getattr(getattr(cause, "response", None), "status_code", None)
    said = getattr(cause, "server_message", None) or " ".join(str(cause).split())[:300] or first_line(cause)
    if status == 401 or isinstance(cause, errors.LocalTokenNotFoundError):
        return f"The Hub wants a valid token for {repo_id}. Log in with `hf auth login`, or set HF_TOKEN."
    if status in (403, 404):
        return f"The Hub refused to write to {repo_id} ({said}). Check the name, and that the token may write there."
    if isinstance(cause, httpx.LocalProtocolError | UnicodeEncodeError):
        return "The token holds characters that no token has. Copy it again, or log in with `hf auth login`."
    if isinstance(cause, httpx.TransportError):
        return f"The Hub cannot be reached ({said}). Check the network, and repeat the upload."
    return f"The upload to {repo_id} failed ({said}). What was committed stays; repeat the upload to send the rest."
