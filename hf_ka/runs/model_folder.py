"""`model/` in a run folder: a copy of the best student, which loads at every moment."""

import filecmp
import itertools
import shutil
from pathlib import Path

from hf_ka.files import atomic
from hf_ka.history.history import FILENAME
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


def update_model_folder(student: Path, model: Path) -> list[str]:
    """Make `model` hold the files of `student`. What the user has changed there is set aside first.

    Returns the names of the files that were another student's, and so needed no copy.
    """
    if not model.is_dir():
        with atomic(model) as draft:
            shutil.copytree(student, draft)
        return []

    files = [file for file in student.iterdir() if file.is_file() and file.name != FILENAME]
    outdated = [file.name for file in files if not _same(file, model / file.name)]
    edited = [name for name in outdated if _is_edited(model / name, student.parent)]
    of_other_students = [name for name in outdated if name not in edited and (model / name).is_file()]
    _set_aside(edited, model)

    # Between the stages of a run only the weights differ, and they are one file.
    for name in outdated:
        with atomic(model / name) as draft:
            shutil.copyfile(student / name, draft)
    return sorted(of_other_students)


def _same(one: Path, other: Path) -> bool:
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
        "You have changed %s in %s, which must hold the model as it was scored. Your version is now in %s.",
        ", ".join(sorted(names)),
        model,
        folder,
    )
