"""`model/` in a run folder: a copy of the best student, which loads at every moment."""

import filecmp
import shutil
from pathlib import Path

from hf_ka.files import atomic
from hf_ka.history.history import FILENAME


def update_model_folder(student: Path, model: Path) -> None:
    """Make `model` hold the files of `student`."""
    if not model.is_dir():
        with atomic(model) as draft:
            shutil.copytree(student, draft)
        return

    # Between the stages of a run only the weights differ, and they are one file.
    for file in student.iterdir():
        copy = model / file.name
        if not file.is_file() or file.name == FILENAME:
            continue
        if not copy.is_file() or not filecmp.cmp(file, copy, shallow=False):
            with atomic(copy) as draft:
                shutil.copyfile(file, draft)
