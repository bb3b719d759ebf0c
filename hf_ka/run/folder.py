"""The run folder. Writing history.json is what commits a stage; all else is written before it, or rebuilt from it.

history.json, examples.json, report.html
model/               the best student
students/stage-N/    each kept student, with the history up to it
memory/              what the run remembers of its text: see memory.py
dropped/             the pairs that cleaning dropped: see dirt.py
statistics/          each kept student's counts on every sentence, for the verdict
replay/              the incoming model's translations of replayed sources
back-translation/    the reverse model and its translations, until the adaptation ends
respelled/           the best student with added characters, until the command ends
edits/               the user's changes to model/, set aside
work/stage-N/        checkpoints and stores of the stage under way
"""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Self

from hf_ka import ranks
from hf_ka.errors import HfKaError, first_line
from hf_ka.files import PARTIAL, atomic, remove, write_json
from hf_ka.history.checksums import checksums_in, mend_student, student_folder
from hf_ka.history.examples import StageExamples, add_examples
from hf_ka.history.history import FILENAME, History
from hf_ka.history.run import FORMAT_VERSION
from hf_ka.history.stage import Stage, Status
from hf_ka.run.lock import RunLock
from hf_ka.run.model_folder import update_model_folder
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

WORKSPACE_FORMAT_VERSION = 1
_LOCK = ".hf-ka.lock"
# A folder that holds only these counts as empty.
_LITTER = {_LOCK, f".{FILENAME}{PARTIAL}", ".DS_Store", ".ipynb_checkpoints", "desktop.ini", "lost+found"}


class RunFolder:
    """A context manager that holds the folder's lock. Every process calls its methods; the first one writes."""

    def __init__(self, path: str | Path, read_only: bool = False, needs_best: bool = True) -> None:
        """With `read_only` opening it leaves no trace. Only a rollback can do without the best student."""
        self.path = Path(path).expanduser()
        self.history = History()
        self.read_only = read_only
        self._lock = RunLock(self.path / _LOCK)
        self._created = False
        self._needs_best = needs_best

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def back_translation(self) -> Path:
        return self.path / "back-translation"

    @property
    def replay(self) -> Path:
        return self.path / "replay"

    @property
    def respelled(self) -> Path:
        return self.path / "respelled"

    def student(self, stage: Stage) -> Path:
        return student_folder(self.path, stage)

    def has_student(self, stage: Stage) -> bool:
        """Whether its files are those that were scored. A damaged one is restored, if there is a sound copy."""
        return stage.status != Status.REFERENCE and mend_student(self.path, stage, write=not self.read_only)

    def statistics(self, stage: Stage) -> Path:
        return self.path / "statistics" / f"stage-{stage.index}.npz"

    def next_index(self) -> int:
        return self.history.stages[-1].index + 1 if self.history.stages else 0

    def __enter__(self) -> Self:
        self.history = ranks.on_first(self._open)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._lock.release()
        if self._created and set(os.listdir(self.path)) <= {_LOCK}:
            remove(self.path)

        # safetensors and torch report a full disk in errors of their own.
        if isinstance(error, Exception) and not isinstance(error, HfKaError) and self._disk_is_full(error):
            raise HfKaError(
                f"The disk is full ({first_line(error)}). The best student so far is safe. "
                "Make room and repeat the command, and the run goes on."
            ) from error

    def workspace(self, key: list[object]) -> Path:
        """The next stage's scratch folder. `key` holds what it trains from; work left for another key is dropped."""
        folder = self.path / "work" / f"stage-{self.next_index()}"
        marker = folder / "stage.json"
        wanted = {"format_version": WORKSPACE_FORMAT_VERSION, "key": json.loads(json.dumps(key))}

        def claim() -> None:
            found = _read_json(marker)
            if found == wanted:
                return
            if found is not None:
                logger.warning("The stage that was under way starts again: its teacher, text or recipe is new.")
            remove(folder.parent)
            write_json(marker, wanted)

        ranks.on_first(claim)
        return folder

    def commit(self, stage: Stage, save_student: Callable[[Path], None] | None, examples: StageExamples) -> None:
        """Record a finished stage. `save_student` is given for a kept one."""
        stage.round = self.history.round.number
        self.history.stages.append(stage)

        def write() -> dict[str, str]:
            if save_student is not None:
                remove(self.student(stage))  # left by a run that was killed before it could commit
                with atomic(self.student(stage)) as draft:
                    save_student(draft)
                    stage.files = checksums_in(draft)
                    self.history.save(draft / FILENAME)
            add_examples(self.path, stage.index, examples)

            self.history.save(self.path / FILENAME)
            self._update_model()
            remove(self.path / "work")
            remove(self.back_translation)
            return stage.files

        stage.files = ranks.on_first(write)

    def save_history(self) -> None:
        """After a change that adds no student."""

        def write() -> None:
            self.history.save(self.path / FILENAME)
            self._update_model()

        ranks.on_first(write)

    def finish(self) -> None:
        self.save_history()
        ranks.on_first(lambda: remove(self.path / "work"))
        ranks.on_first(lambda: remove(self.respelled))

    def _open(self) -> History:
        if self.path.exists() and not self.path.is_dir():
            raise HfKaError(f"{self.path} is a file. Name a new folder as the output directory.")
        stored = self.read()  # a stranger's folder gets not even a lock file
        if self.read_only:
            self._check_best(stored)
            return stored

        self._created = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock.acquire()

        try:
            self.history = self.read()
            self._migrate()
            if self.history.kept and (self._needs_best or self.has_student(self.history.best)):
                self._restore_model()
        except BaseException:
            self._lock.release()
            raise
        return self.history

    def read(self) -> History:
        """The stored history, or an empty one for a new run. It needs no lock, and writes nothing."""
        names = set(os.listdir(self.path)) - _LITTER if self.path.is_dir() else set()
        if not names:
            return History()
        if FILENAME not in names or "config.json" in names:
            raise HfKaError(f"{self.path} holds files that are not a run's, such as {min(names)}. Name a new folder.")

        history = History.load(self.path / FILENAME)
        return history if history.stages else History()

    def _migrate(self) -> None:
        """Reading has upgraded the history. Its file is replaced last, so a migration that is killed is done again."""
        file = self.path / FILENAME
        version = json.loads(file.read_text("utf-8-sig"))["format_version"] if self.history.stages else FORMAT_VERSION
        if version == FORMAT_VERSION:
            return

        with atomic(self.path / f"history.format-{version}.json") as draft:
            shutil.copyfile(file, draft)
        if (self.path / "work").exists():
            logger.warning("The run was stopped under an earlier release. The stage that was under way starts again.")
        for scratch in ("work", "back-translation"):
            remove(self.path / scratch)
        self.history.save(file)

    def _update_model(self) -> list[str]:
        """Bring model/ in line with the history. Returns the files in it that were another student's."""
        if not self.history.kept:
            return []
        self._check_best(self.history)

        replaced = update_model_folder(self.student(self.history.best), self.model)
        self.history.save(self.model / FILENAME)
        return replaced

    def _restore_model(self) -> None:
        """Between two commands model/ holds the best student, unless one was killed or the user copied another in."""
        replaced = self._update_model()
        if replaced:
            logger.warning(
                "%s held another student's %s, and holds stage %d again. To go back, use `hf-ka rollback`.",
                self.model,
                ", ".join(replaced),
                self.history.best.index,
            )

    def _check_best(self, history: History) -> None:
        if history.kept and not self.has_student(history.best):
            raise HfKaError(
                f"{self.student(history.best)} is gone or damaged, and {self.model} holds no sound copy of it. "
                "Put it back, or go back to an earlier stage with `hf-ka rollback`."
            )

    def _disk_is_full(self, error: Exception) -> bool:
        if "No space left" in str(error):
            return True
        return self.path.is_dir() and shutil.disk_usage(self.path).free < 2**20


def _read_json(path: Path) -> object:
    """None if the file is absent or torn."""
    try:
        return json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        return None
