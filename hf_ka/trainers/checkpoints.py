"""Tell a whole checkpoint from a torn one. The Trainer would take the highest number unchecked."""

import json
import logging
import re
import zlib
from pathlib import Path
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.files import flush, write_json

logger = logging.getLogger(__name__)
FORMAT_VERSION = 1
SEAL = "hf_ka_checkpoint.json"


def _checksum(path: Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def seal(folder: Path, record: dict[str, Any]) -> None:
    """Mark a checkpoint as whole, with `record` of what it was trained from."""
    flush(folder)
    files = {file.name: _checksum(file) for file in folder.iterdir() if file.is_file() and SEAL not in file.name}
    write_json(folder / SEAL, {"format_version": FORMAT_VERSION, "files": files, **record})


def read_seal(folder: Path) -> dict[str, Any] | None:
    """The checkpoint's record, if every file in it is as it was written."""
    try:
        record = json.loads((folder / SEAL).read_text("utf-8"))
        whole = all(_checksum(folder / name) == checksum for name, checksum in record["files"].items())
    except (OSError, ValueError, KeyError):
        return None
    return record if whole else None


def checkpoints_in(folder: Path) -> list[Path]:
    """Newest first."""
    found = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=step_of, reverse=True)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def _is_stock(folder: Path) -> bool:
    """The stock Trainer seals nothing, but writes its state last."""
    try:
        json.loads((folder / "trainer_state.json").read_text("utf-8"))
    except (OSError, ValueError):
        return False
    return not (folder / SEAL).exists() and (folder / "optimizer.pt").is_file()


def find_checkpoint(wanted: str | Path | bool, output_dir: Path) -> tuple[Path, dict[str, Any]]:
    """The checkpoint that `resume_from_checkpoint` means, and its record."""
    for folder in checkpoints_in(output_dir) if isinstance(wanted, bool) else [Path(wanted)]:
        if (record := read_seal(folder)) is not None or _is_stock(folder):
            return folder, record or {}
        logger.warning("%s is incomplete, and is passed over.", folder)
    where = output_dir if isinstance(wanted, bool) else wanted
    raise HfKaError(f"{where} holds no whole checkpoint. Train without resume_from_checkpoint to start again.")
