"""Check a stored student against the checksums in its history, and restore it from whichever copy is sound."""

import hashlib
import shutil
from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.files import atomic
from hf_ka.history.history import FILENAME, History
from hf_ka.history.stage import Stage
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

_NOT_SCORED = (FILENAME, "README.md")


def student_folder(run: Path, stage: Stage) -> Path:
    return run / "students" / f"stage-{stage.index}"


def scored_files(student: Path) -> list[Path]:
    return sorted(file for file in student.iterdir() if file.is_file() and file.name not in _NOT_SCORED)


def checksums_in(student: Path) -> dict[str, str]:
    return {file.name: _checksum(file) for file in scored_files(student)}


def mend_student(run: Path, stage: Stage, write: bool = True) -> bool:
    """Whether the student's files are those that were scored, once any that is not has been replaced by a sound copy.

    Without `write` it only says whether that would work.
    """
    student = student_folder(run, stage)
    copies = [student, run / "model", *sorted(run.glob("edits/*"))]
    checksums = stage.files or _checksums_by_weights(stage, copies)

    replacements = {}
    for name, checksum in checksums.items():
        sound = next((copy for copy in copies if _has(copy / name, checksum)), None)
        if sound is None:
            return False
        if sound != student:
            replacements[name] = sound

    if write:
        for name, copy in replacements.items():
            logger.warning("%s was damaged or missing, and is restored from %s.", student / name, copy)
            with atomic(student / name) as draft:
                shutil.copyfile(copy / name, draft)
    return bool(checksums)


def has_scored_weights(folder: Path, stage: Stage) -> bool:
    """True, too, where the stage records nothing to check them by."""
    return all(_has(folder / name, checksum) for name, checksum in stage.files.items() if _holds_weights(name))


def run_of(name: object) -> Path | None:
    """The run folder that `name` is, or whose `model/` it is."""
    if not isinstance(name, str | Path):
        return None
    path = Path(name).expanduser().absolute()
    run = path.parent if path.name == "model" and (path / "config.json").is_file() else path
    is_run = (run / FILENAME).is_file() and not (run / "config.json").is_file()
    return run if is_run else None


def sound_copy_of(name: str | Path) -> str | Path:
    """`name` itself, unless it stands for a run's model and that has been damaged: then the run's other copy."""
    run = run_of(name)
    if run is None:
        return name
    history = History.load(run / FILENAME)
    if not history.kept or has_scored_weights(run / "model", history.best):
        return name

    student = student_folder(run, history.best)
    if not has_scored_weights(student, history.best):
        raise HfKaError(f"The weights in {run / 'model'} are not those that were scored, and no sound copy is left.")
    logger.warning("The weights in %s are not those that were scored, so %s is used.", run / "model", student)
    return student


def _checksums_by_weights(stage: Stage, copies: list[Path]) -> dict[str, str]:
    """For a stage that has a digest of its weights alone: the first copy that loads with those is the sound one."""
    from hf_ka.models.loading import load_model, weights_digest  # torch is slow to import

    for copy in copies:
        try:
            is_sound = weights_digest(load_model(copy)) == stage.weights
        except HfKaError:
            continue
        if is_sound:
            own = checksums_in(copies[0]) if copies[0].is_dir() else {}
            return checksums_in(copy) | {name: value for name, value in own.items() if not _holds_weights(name)}
    return {}


def _holds_weights(name: str) -> bool:
    return name.endswith(".safetensors")


def _has(file: Path, checksum: str) -> bool:
    return file.is_file() and _checksum(file) == checksum


def _checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
