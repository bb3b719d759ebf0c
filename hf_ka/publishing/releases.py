"""Which students of a folder are published, each with its history and its tag."""

from dataclasses import dataclass, replace
from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.history.history import FILENAME, History
from hf_ka.history.origin import EVS_FILE, history_of_report


@dataclass(frozen=True)
class Release:
    folder: Path
    history: History  # without stages, for a model that hf-ka did not make

    @property
    def tag(self) -> str | None:
        """Each run counts its stages from 0, so a later run in a lineage carries its number."""
        if not self.history.stages:
            return None
        earlier = len(self.history.lineage)
        return f"run-{earlier + 1}-" * bool(earlier) + f"stage-{self.history.best.index}"


def find_releases(folder: str | Path) -> list[Release]:
    """Oldest first. The last is the best student, with the whole history."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise HfKaError(f"There is no folder {folder}. Name a run folder or a model's folder.")
    is_model = (folder / "config.json").is_file()
    if not (folder / FILENAME).is_file():
        if not is_model:
            raise HfKaError(f"{folder} holds neither {FILENAME} nor config.json. Name a run's or a model's folder.")
        history = history_of_report(folder / EVS_FILE) if (folder / EVS_FILE).is_file() else History()
        return [Release(folder, history)]
    history = History.load(folder / FILENAME)
    if not any(stage.kept for stage in history.stages):
        raise HfKaError(f"{folder} has no student yet. Let the run finish its first stage.")
    return [Release(folder, history)] if is_model else _of_run(folder, history)


def _of_run(run: Path, history: History) -> list[Release]:
    releases = []
    for count, stage in enumerate(history.stages, 1):
        student = run / "students" / f"stage-{stage.index}"
        is_there = (student / "config.json").is_file()
        if stage is history.best:
            releases.append(Release(student if is_there else run / "model", history))
        elif stage.kept and stage.kind != "initial" and is_there:
            releases.append(Release(student, replace(history, stages=history.stages[:count])))
    return releases
