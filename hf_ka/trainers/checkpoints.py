"""Tell a whole checkpoint from a torn one. The Trainer would take the highest number unchecked."""

import json
import re
import zlib
from pathlib import Path
from typing import TypedDict

from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject, flush, write_json
from hf_ka.history.records import LogEntry, StageSettings
from hf_ka.terminal import get_logger

logger = get_logger(__name__)
FORMAT_VERSION = 1
SEAL = "hf_ka_checkpoint.json"

# What a checkpoint's seal holds beside its checksums. It is empty for a checkpoint of the stock Trainer.
Seal = TypedDict(
    "Seal",
    {
        # What it was trained from, which a resumed training must match.
        "student": str | None,
        "teacher": list[str | JsonObject] | None,
        "training data": str,
        "sharding": int | None,  # over so many processes
        # What a resumed training takes over.
        "store": str,
        "facts": StageSettings,
        "unlogged": dict[str, float],
        "discarded": int,
    },
    total=False,
)


class SavedState(TypedDict):
    """The part of trainer_state.json that we read."""

    global_step: int
    max_steps: int
    log_history: list[LogEntry]


def write_seal(folder: Path, seal: Seal) -> None:
    """Mark a checkpoint as whole."""
    flush(folder)
    files = [file for file in folder.iterdir() if file.is_file() and SEAL not in file.name]
    checksums = {file.name: _checksum(file) for file in files}
    write_json(folder / SEAL, {"format_version": FORMAT_VERSION, "files": checksums, **seal})


def read_seal(folder: Path) -> Seal | None:
    """The checkpoint's seal, if every file in it is as it was written."""
    try:
        seal = json.loads((folder / SEAL).read_text("utf-8"))
        is_whole = all(_checksum(folder / name) == checksum for name, checksum in seal["files"].items())
    except (OSError, ValueError, KeyError):
        return None
    return seal if is_whole else None


def read_state(folder: Path) -> SavedState:
    return json.loads((folder / "trainer_state.json").read_text("utf-8"))


def checkpoints_in(folder: Path) -> list[Path]:
    """Newest first."""
    found = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=step_of, reverse=True)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


def find_checkpoint(wanted: str | Path | bool, output_dir: Path) -> tuple[Path, Seal]:
    """The checkpoint that `resume_from_checkpoint` means, and its seal."""
    folders = checkpoints_in(output_dir) if isinstance(wanted, bool) else [Path(wanted)]
    for folder in folders:
        seal = read_seal(folder)
        if seal is not None:
            return folder, seal
        if _is_stock(folder):
            return folder, Seal()
        logger.warning("%s is incomplete, and is passed over.", folder)

    where = output_dir if isinstance(wanted, bool) else wanted
    raise HfKaError(f"{where} holds no whole checkpoint. Train without resume_from_checkpoint to start again.")


def _is_stock(folder: Path) -> bool:
    """The stock Trainer seals nothing, but writes its state last."""
    try:
        read_state(folder)
    except (OSError, ValueError):
        return False
    return not (folder / SEAL).exists() and (folder / "optimizer.pt").is_file()


def _checksum(path: Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(2**22), b""):
            checksum = zlib.crc32(block, checksum)
    return checksum
