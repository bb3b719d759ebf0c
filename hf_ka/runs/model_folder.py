"""The copies of a student on disk: `students/stage-N`, and for the best one `model/`. Each can mend the other."""

import filecmp
import hashlib
import itertools
import os
import shutil
from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.files import atomic, remove
from hf_ka.history.history import FILENAME
from hf_ka.history.stage import Stage
from hf_ka.models.loading import load_model, weights_digest
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


def checksums_in(student: Path) -> dict[str, str]:
    return {file.name: _checksum(file) for file in _files_of(student)}


def mend_student(student: Path, stage: Stage, write: bool = True) -> bool:
    """Whether the student's files are those that were scored, once any that is not has been replaced by a sound copy.

    Without `write` it only says whether that would work.
    """
    run = student.parents[1]
    copies = [student, run / "model", *sorted(run.glob("edits/*"))]
    checksums = stage.files or _checksums_by_weights(stage, copies)

    replacements = {}
    for name, checksum in checksums.items():
        sound = next((copy for copy in copies if (copy / name).is_file() and _checksum(copy / name) == checksum), None)
        if sound is None:
            return False
        if sound != student:
            replacements[name] = sound

    for name, copy in replacements.items() if write else ():
        logger.warning("%s was damaged or missing, and is restored from %s.", student / name, copy)
        with atomic(student / name) as draft:
            shutil.copyfile(copy / name, draft)
    return bool(checksums)


def _checksums_by_weights(stage: Stage, copies: list[Path]) -> dict[str, str]:
    """For a stage that has no checksums of its files: those of the first copy that loads with the recorded weights."""
    for copy in copies:
        try:
            if weights_digest(load_model(copy)) == stage.weights:
                weights = {name: value for name, value in checksums_in(copy).items() if "safetensors" in name}
                return checksums_in(copies[0]) | weights if copies[0].is_dir() else checksums_in(copy)
        except HfKaError:
            continue
    return {}


def update_model_folder(student: Path, model: Path) -> list[str]:
    """Make `model` hold the files of `student`. What differs there from every student is set aside first.

    Returns the names of the files that were another student's, and so needed no copy.
    """
    replaced = model.with_name(f".{model.name}.replaced")
    if replaced.is_dir() and not model.exists():  # a kill fell between the two renames below
        os.replace(replaced, model)
    remove(replaced)
    if not model.is_dir():
        with atomic(model) as draft:
            shutil.copytree(student, draft)
        return []

    outdated = [file.name for file in _files_of(student) if not _same(file, model / file.name)]
    edited = [name for name in outdated if _is_edited(model / name, student.parent)]
    of_other_students = [name for name in outdated if name not in edited and (model / name).is_file()]
    _set_aside(edited, model)

    if len(outdated) == 1:  # as a rule only the weights differ between stages, and they are one file
        with atomic(model / outdated[0]) as draft:
            shutil.copyfile(student / outdated[0], draft)
    elif outdated:  # new weights beside an old tokenizer would load, and write nonsense
        with atomic(model) as draft:
            shutil.copytree(model, draft, ignore=lambda folder, _: outdated if Path(folder) == model else [])
            for name in outdated:
                shutil.copyfile(student / name, draft / name)
            os.replace(model, replaced)
        remove(replaced)
    return sorted(of_other_students)


def _files_of(student: Path) -> list[Path]:
    return sorted(file for file in student.iterdir() if file.is_file() and file.name != FILENAME)


def _checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _same(one: Path, other: Path) -> bool:
    filecmp.clear_cache()  # it goes by size and time, which damage need not change
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _is_edited(file: Path, students: Path) -> bool:
    """Whether it is there, and is no student's."""
    return file.is_file() and not any(_same(file, student / file.name) for student in students.iterdir())


def _set_aside(names: list[str], model: Path) -> None:
    if not names:
        return

    candidates = (model.parent / "edits" / str(number) for number in itertools.count(1))
    folder = next(path for path in candidates if not path.exists())
    with atomic(folder) as draft:
        draft.mkdir()
        for name in names:
            shutil.copyfile(model / name, draft / name)

    logger.warning(
        "%s in %s was changed or damaged. The file that was scored is back, and the other is now in %s.",
        ", ".join(sorted(names)),
        model,
        folder,
    )
