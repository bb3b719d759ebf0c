"""Writes that a kill or a full disk cannot leave half done."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial"  # ends the name of a file or folder that is still being written
_COLAB_DRIVES = (Path("/content/drive"), Path("/content/gdrive"))

JsonObject = dict[str, object]  # as read from a JSON file, or to be written to one


def flush(path: Path) -> None:
    """Push a file, or every file in a folder, to the disk."""
    files = [path] if path.is_file() else [entry for entry in path.rglob("*") if entry.is_file()]
    for file in files:
        with open(file, "rb+") as handle:
            os.fsync(handle.fileno())


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if it is there. A link is deleted, and not what it points to."""
    if any(path.parent.resolve().is_relative_to(drive) for drive in _COLAB_DRIVES):
        _empty_files(path)

    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _empty_files(path: Path) -> None:
    """Google Drive moves deleted files to its trash, where they still count against the quota."""
    if path.is_symlink():
        return
    if path.is_dir():
        for entry in path.iterdir():
            _empty_files(entry)
    elif path.is_file() and path.stat().st_nlink == 1:
        os.truncate(path, 0)


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder; it becomes `path` only if the block ends well.

    A file replaces an earlier one. A folder needs `path` to be absent or empty.
    """
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}{PARTIAL}")
    remove(draft)  # a killed process may have left one

    try:
        yield draft

        flush(draft)
        if draft.is_dir() and path.is_dir():
            path.rmdir()
        os.replace(draft, path)
    finally:
        remove(draft)


def write_text(path: str | Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def json_text(value: object) -> str:
    """`value` as our JSON files hold it."""
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def write_json(path: str | Path, value: object) -> None:
    """Write a JSON file, whole or not at all."""
    write_text(path, json_text(value))
