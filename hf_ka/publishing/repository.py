"""One branch of a Hub repository: compare files with it, commit what differs, and tag."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from hf_ka.errors import HfKaError
from hf_ka.publishing.export import Files


@lru_cache(maxsize=256)
def _file_sha256(path: Path, version: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sha256(content: Path | bytes) -> str:
    """Remembered, because a run that pushes after every stage compares the same weights again and again."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    status = content.stat()
    return _file_sha256(content.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _matches(content: Path | bytes, remote: str | None) -> bool:
    """The Hub knows a large file by its SHA-256, and a small one by git's hash."""
    if remote is None or len(remote) == 64:
        return remote is not None and sha256(content) == remote
    data = content if isinstance(content, bytes) else content.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest() == remote


class Repository:
    """Creates the repository and the branch if need be."""

    def __init__(self, repo_id: str, token: str | None, private: bool | None, branch: str | None) -> None:
        self._api = api = HfApi(token=token, library_name="hf-ka")
        created = api.create_repo(repo_id, private=private, exist_ok=True)
        self.id, self.branch = created.repo_id, None if branch == "main" else branch
        self.url = f"{api.endpoint}/{self.id}"
        if private and not api.model_info(self.id).private:
            raise HfKaError(f"{self.id} exists and is public. Make it private in its settings, or choose another name.")
        refs = api.list_repo_refs(self.id)
        self.tags = {tag.name for tag in refs.tags}
        known = [None, *(ref.name for ref in refs.branches)]
        self.is_new_branch = self.branch not in known and not str(branch).startswith("refs/pr/")
        if self.branch in self.tags:
            raise HfKaError(f"{branch} is a tag of {self.id}, and a tag cannot change. Name a branch as the revision.")
        if branch and self.is_new_branch:
            api.create_branch(self.id, branch=branch, exist_ok=True)

    def _listing(self, revision: str | None) -> tuple[str | None, dict[str, str | None]]:
        info = self._api.model_info(self.id, revision=revision, files_metadata=True)
        return info.sha, {file.rfilename: file.lfs.sha256 if file.lfs else file.blob_id for file in info.siblings or []}

    def holds(self, files: Files, tag: str) -> bool:
        remote = self._listing(tag)[1] if tag in self.tags else {}
        return all(_matches(content, remote.get(name)) for name, content in files.items())

    def download(self, name: str) -> Path | None:
        head, remote = self._listing(self.branch)
        return Path(self._api.hf_hub_download(self.id, name, revision=head)) if name in remote else None

    def commit(self, files: Files, message: str, is_ours: Callable[[str], bool]) -> str | None:
        """Bring the branch in line with `files`, and return its head. Other files go only if `is_ours` says so."""
        head, remote = self._listing(self.branch)
        changed = [CommitOperationAdd(name, c) for name, c in files.items() if not _matches(c, remote.get(name))]
        stale = [CommitOperationDelete(name) for name in remote if name not in files and is_ours(name)]
        if not changed and not stale:
            return head
        return self._api.create_commit(
            self.id, [*changed, *stale], commit_message=message, revision=self.branch, parent_commit=head
        ).oid

    def tag(self, name: str, commit: str | None) -> None:
        self._api.create_tag(self.id, tag=name, revision=commit)
        self.tags.add(name)
