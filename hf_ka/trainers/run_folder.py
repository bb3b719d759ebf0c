"""The run folder. Writing history.json is what commits a stage; all else is written before it, or rebuilt from it.

history.json, examples.json, report.html
model/               the best student
students/stage-N/    each kept student, with the history up to it
work/stage-N/        checkpoints and stores of the stage under way
"""

import filecmp
import json
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

from filelock import FileLock, Timeout

from hf_ka import ranks
from hf_ka.errors import HfKaError, first_line
from hf_ka.files import PARTIAL, atomic, remove, write_json
from hf_ka.history.examples import add_examples
from hf_ka.history.history import FILENAME, History
from hf_ka.history.stage import Stage

logger = logging.getLogger(__name__)
_LOCK = ".hf-ka.lock"
_LITTER = (_LOCK, f".{FILENAME}{PARTIAL}", ".DS_Store", ".ipynb_checkpoints", "desktop.ini", "lost+found")


class RunFolder:
    """A context manager that holds the folder's lock. Every process calls its methods; the first one writes."""

    def __init__(self, path: str | Path, kind: str) -> None:
        self.path = Path(path).expanduser()
        self.history = History(kind)
        self._lock = FileLock(self.path / _LOCK, timeout=0)
        self._created = False

    def __enter__(self) -> "RunFolder":
        self.history = ranks.on_first(self._open)
        return self

    def _open(self) -> History:
        if self.path.exists() and not self.path.is_dir():
            raise HfKaError(f"{self.path} is a file. Name a new folder as the output directory.")
        self._created = not self.path.exists()
        self._read()  # a stranger's folder gets not even a lock file
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise HfKaError(f"Another process is using {self.path}. Wait for it, or name another folder.") from error
        try:
            self.history = self._read()
            self._publish_best()
        except BaseException:
            self._lock.release()
            raise
        return self.history

    def _read(self) -> History:
        names = {entry.name for entry in self.path.iterdir()} - set(_LITTER) if self.path.is_dir() else set()
        if not names:
            return History(self.history.kind)
        if FILENAME not in names or "config.json" in names:
            raise HfKaError(f"{self.path} holds files that are not a run's, such as {min(names)}. Name a new folder.")
        history = History.load(self.path / FILENAME)
        if history.kind != self.history.kind:
            raise HfKaError(f"{self.path} holds an {history.kind}, not an {self.history.kind}. Name a new folder.")
        return history

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._lock.release()
        if self._created and set(os.listdir(self.path)) <= {_LOCK}:
            remove(self.path)
        # safetensors and torch report a full disk in errors of their own.
        if isinstance(error, Exception) and not isinstance(error, HfKaError) and self._is_full(error):
            raise HfKaError(
                f"The disk is full ({first_line(error)}). The best student so far is safe. "
                "Make room and repeat the command, and the run goes on."
            ) from error

    def _is_full(self, error: Exception) -> bool:
        return "No space left" in str(error) or (self.path.is_dir() and shutil.disk_usage(self.path).free < 2**20)

    def begin(self, history: History) -> None:
        """Start a run as `history` describes it, or make sure that it is the one under way."""
        if not self.history.stages:
            self.history = history
            ranks.on_first(lambda: history.save(self.path / FILENAME))
            return
        # A setting that a later release adds is not in the stored setup, and is no change.
        was, now = self.history.setup, json.loads(json.dumps(history.setup))
        changes = [f"the {name}" for name in was if name != "settings" and now.get(name, was[name]) != was[name]]
        for name, value in was["settings"].items():
            if now["settings"].get(name, value) != value:
                changes.append(f"{name} (was {value}, now {now['settings'][name]})")
        if changes:
            raise HfKaError(
                f"{self.path} was started otherwise. Changed: {'; '.join(changes)}. Put that back to resume, or "
                f"name a new output directory; with {self.path / 'model'} as the student its history carries over."
            )

    def student(self, stage: Stage) -> Path:
        return self.path / "students" / f"stage-{stage.index}"

    def next_index(self) -> int:
        return self.history.stages[-1].index + 1 if self.history.stages else 0

    def workspace(self, index: int, key: Any) -> Path:
        """The stage's scratch folder. Work left there for another `key` is dropped."""
        folder = self.path / "work" / f"stage-{index}"

        def claim() -> None:
            marker, wanted = folder / "stage.json", {"format_version": 1, "key": json.loads(json.dumps(key))}
            try:
                if json.loads(marker.read_text("utf-8")) == wanted:
                    return
            except (OSError, ValueError):
                pass
            remove(folder.parent)
            write_json(marker, wanted)

        ranks.on_first(claim)
        return folder

    def commit(self, stage: Stage, save: Callable[[Path], None] | None, examples: dict[str, Any]) -> None:
        """Record a finished stage. `save` writes the student of a kept one."""
        self.history.stages.append(stage)

        def write() -> None:
            if save is not None:
                remove(self.student(stage))  # left by a run that was killed before it could commit
                with atomic(self.student(stage)) as draft:
                    save(draft)
                    self.history.save(draft / FILENAME)
            add_examples(self.path, stage.index, examples)
            self.history.save(self.path / FILENAME)
            self._publish_best()
            remove(self.path / "work")

        ranks.on_first(write)

    def _publish_best(self) -> None:
        """Bring model/ in line with the history, so that it loads at every moment."""
        if not any(stage.kept for stage in self.history.stages):
            return
        best, model = self.student(self.history.best), self.path / "model"
        if not (best / "config.json").is_file():
            raise HfKaError(f"{best} is gone, so this run cannot go on. Start a new one from {model}.")
        files = [file for file in best.iterdir() if file.is_file() and file.name != FILENAME]
        stale = [
            f for f in files if not (model / f.name).is_file() or not filecmp.cmp(f, model / f.name, shallow=False)
        ]
        if not model.is_dir():
            with atomic(model) as draft:
                shutil.copytree(best, draft)
        else:
            # Between the stages of a run only the weights differ, and they are one file.
            for file in stale:
                with atomic(model / file.name) as draft:
                    shutil.copyfile(file, draft)
        self.history.save(model / FILENAME)

    def finish(self) -> None:
        ranks.on_first(lambda: remove(self.path / "work"))
