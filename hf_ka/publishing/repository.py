"""One branch of a Hub repository: compare files with it, commit what differs, tag, and explain a failure."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import httpx2 as httpx
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, constants, errors

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.locating import outlasts_busy_hub
from hf_ka.publishing.files import Files
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

_SHA256_DIGITS = 64
_MAX_DETAIL = 300  # characters of the client's own message


def sha256(content: Path | bytes) -> str:
    """The SHA-256 of a file or of bytes, in hexadecimal."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()

    status = content.stat()
    version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _file_sha256(content.absolute(), version)


@lru_cache(maxsize=256)
def _file_sha256(path: Path, version: tuple[int, ...]) -> str:
    """Cached for each version of a file: a run that pushes after every stage compares the same weights again."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _git_blob_id(content: Path | bytes) -> str:
    data = content if isinstance(content, bytes) else content.read_bytes()
    header = b"blob %d\0" % len(data)
    return hashlib.sha1(header + data, usedforsecurity=False).hexdigest()


@dataclass(frozen=True)
class _Snapshot:
    """The files of the repository at one commit."""

    commit: str | None
    hashes: dict[str, str | None]  # by file name

    def holds(self, name: str, content: Path | bytes) -> bool:
        """Whether it has this content under this name."""
        remote_hash = self.hashes.get(name)
        if remote_hash is None:
            return False

        # The Hub knows a large file by its SHA-256, and a small one by git's hash.
        if len(remote_hash) == _SHA256_DIGITS:
            return sha256(content) == remote_hash
        return _git_blob_id(content) == remote_hash


class Repository:
    """A branch on the Hub. The repository and the branch are created if need be."""

    def __init__(self, repo_id: str, token: str | None, private: bool | None, branch: str | None) -> None:
        self._api = HfApi(token=token, library_name="hf-ka")
        self._open(repo_id, private, branch)

    @outlasts_busy_hub
    def _open(self, repo_id: str, private: bool | None, branch: str | None) -> None:
        # The model has learned the user's own text, so only `private=False` makes it public.
        self.id = self._api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
        self.url = f"{self._api.endpoint}/{self.id}"
        self._check_visibility(private)

        refs = self._api.list_repo_refs(self.id)
        self.tags = {tag.name for tag in refs.tags}
        self.branch = None if branch == "main" else branch
        if self.branch in self.tags:
            raise HfKaError(f"{branch} is a tag of {self.id}, and a tag cannot change. Name a branch as the revision.")

        self.is_new_branch = False
        if self.branch is not None:
            exists = any(ref.name == self.branch for ref in refs.branches)
            is_pull_request = self.branch.startswith("refs/pr/")
            self.is_new_branch = not exists and not is_pull_request
        if self.branch and self.is_new_branch:
            self._api.create_branch(self.id, branch=self.branch, exist_ok=True)

    def _check_visibility(self, wants_private: bool | None) -> None:
        """A repository that was there already keeps its visibility, which may not be what the user expects."""
        is_private = self._api.model_info(self.id).private
        if wants_private and not is_private:
            raise HfKaError(f"{self.id} exists and is public. Make it private in its settings, or choose another name.")
        if wants_private is None and not is_private:
            logger.warning("%s exists and is public, so anyone can download this model.", self.id)
        if wants_private is False and is_private:
            logger.warning("%s exists and stays private. To make it public, use its settings on the Hub.", self.id)

    @outlasts_busy_hub
    def holds(self, files: Files, tag: str) -> bool:
        """Whether the commit with this tag has all of these files."""
        if tag not in self.tags:
            return False
        tagged = self._snapshot(tag)
        return all(tagged.holds(name, content) for name, content in files.items())

    @outlasts_busy_hub
    def download(self, name: str) -> Path | None:
        """Fetch a file from the branch, if it is there."""
        head = self._snapshot(self.branch)
        if name not in head.hashes:
            return None
        return Path(self._api.hf_hub_download(self.id, name, revision=head.commit))

    @outlasts_busy_hub
    def commit(self, files: Files, message: str, is_ours: Callable[[str], bool]) -> str | None:
        """Bring the branch in line with `files`, and return its head. Other files go only if `is_ours` says so."""
        head = self._snapshot(self.branch)
        additions = [
            CommitOperationAdd(name, content) for name, content in files.items() if not head.holds(name, content)
        ]
        deletions = [CommitOperationDelete(name) for name in head.hashes if name not in files and is_ours(name)]
        if not additions and not deletions:
            return head.commit

        created = self._api.create_commit(
            self.id, [*additions, *deletions], commit_message=message, revision=self.branch, parent_commit=head.commit
        )
        return created.oid

    @outlasts_busy_hub
    def tag(self, name: str, commit: str | None) -> None:
        """Give a commit a new tag."""
        self._api.create_tag(self.id, tag=name, revision=commit, exist_ok=True)  # a failed attempt may have made it
        self.tags.add(name)

    def _snapshot(self, revision: str | None) -> _Snapshot:
        info = self._api.model_info(self.id, revision=revision, files_metadata=True)
        hashes = {}
        for file in info.siblings or []:
            hashes[file.rfilename] = file.lfs.sha256 if file.lfs else file.blob_id
        return _Snapshot(info.sha, hashes)


def explain_failure(error: BaseException, repo_id: str, token: str | None) -> str:
    """Say why an upload failed, without ever showing the token."""
    message = _cause_and_remedy(error, repo_id)
    secret = (token or "").strip()
    if secret:
        message = message.replace(secret, "***")
    return message


def _cause_and_remedy(error: BaseException, repo_id: str) -> str:
    if isinstance(error, errors.HFValidationError):
        return f"{repo_id!r} is no name for a Hub repository. Write it as user/model, in letters, digits, - _ and ."
    if constants.HF_HUB_OFFLINE:
        return "Offline mode is on, so nothing can be uploaded. Unset HF_HUB_OFFLINE."

    # The client wraps a failed transfer in a plain RuntimeError.
    if isinstance(error, RuntimeError) and error.__cause__:
        error = error.__cause__
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    detail = _detail(error)

    if status == 401 or isinstance(error, errors.LocalTokenNotFoundError):
        return f"The Hub wants a valid token for {repo_id}. Log in with `hf auth login`, or set HF_TOKEN."
    if status in (403, 404):
        return f"The Hub refused to write to {repo_id} ({detail}). Check the name, and that the token may write there."
    if isinstance(error, httpx.LocalProtocolError | UnicodeEncodeError):
        return "The token holds characters that no token has. Copy it again, or log in with `hf auth login`."
    if isinstance(error, httpx.TransportError):
        return f"The Hub cannot be reached ({detail}). Check the network, and repeat the upload."
    return f"The upload to {repo_id} failed ({detail}). What was committed stays; repeat the upload to send the rest."


def _detail(error: BaseException) -> str:
    """What the server said, or else what the client said, on one line."""
    server_message = getattr(error, "server_message", None)
    client_message = " ".join(str(error).split())[:_MAX_DETAIL]
    return server_message or client_message or first_line(error)
