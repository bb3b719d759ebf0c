"""Which students of a folder are published, each with its history and its tag."""

import filecmp
from dataclasses import dataclass, replace
from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.history.history import FILENAME, History
from hf_ka.history.origin import EVS_FILE, history_of_report
from hf_ka.history.stage import StageKind
from hf_ka.publishing.export import holds_whole_model, is_model_file
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


@dataclass(frozen=True)
class Release:
    """One model that becomes one commit on the Hub."""

    folder: Path
    history: History  # without stages, for a model that hf-ka did not make

    @property
    def tag(self) -> str | None:
        """The name of its commit. Each run counts its stages from 0, so a later run in a lineage adds its number."""
        if not self.history.stages:
            return None

        stage = f"stage-{self.history.best.index}"
        if not self.history.lineage:
            return stage
        return f"run-{len(self.history.lineage) + 1}-{stage}"


def find_releases(folder: str | Path) -> list[Release]:
    """The models in a run's or a model's folder, oldest first. The last is the best student, with the whole history."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise HfKaError(f"There is no folder {folder}. Name a run folder or a model's folder.")
    if not (folder / FILENAME).is_file():
        return [_release_without_history(folder)]

    history = History.load(folder / FILENAME)
    if not history.kept:
        raise HfKaError(f"{folder} has no student yet. Let the run finish its first stage.")
    if _holds_model(folder):
        return [Release(folder, history)]
    return _releases_of_run(folder, history)


def _holds_model(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def _release_without_history(folder: Path) -> Release:
    if not _holds_model(folder):
        raise HfKaError(f"{folder} holds neither {FILENAME} nor config.json. Name a run's or a model's folder.")
    if (folder / EVS_FILE).is_file():
        return Release(folder, history_of_report(folder / EVS_FILE))
    return Release(folder, History())


def _releases_of_run(run: Path, history: History) -> list[Release]:
    """The best student, and before it each trained and kept student that the user has not deleted."""
    releases = []
    for count, stage in enumerate(history.stages, start=1):
        student = run / "students" / f"stage-{stage.index}"
        if stage is history.best:
            folder = student if holds_whole_model(student) else run / "model"
            _warn_of_edits(run / "model", folder)
            releases.append(Release(folder, history))
        elif stage.kept and stage.kind != StageKind.INITIAL and holds_whole_model(student):
            history_so_far = replace(history, stages=history.stages[:count])
            releases.append(Release(student, history_so_far))
    return releases


def _warn_of_edits(model: Path, student: Path) -> None:
    names = [file.name for file in student.glob("*") if is_model_file(file.name)]
    _, edited, _ = filecmp.cmpfiles(model, student, names, shallow=False)
    if edited:
        logger.warning(
            "Your changes to %s are left out: a run gives its model as it was scored. To use them, name %s itself.",
            ", ".join(sorted(edited)),
            model,
        )
