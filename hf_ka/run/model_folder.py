"""`model/` in a run folder: a copy of the best student, which never holds a mixture of two."""

import filecmp
import itertools
import os
import shutil
from pathlib import Path

from hf_ka.files import atomic, remove
from hf_ka.history.checksums import scored_files
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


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

    outdated = [file.name for file in scored_files(student) if not _same(file, model / file.name)]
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
