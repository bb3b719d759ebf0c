"""Make an earlier student a run's model again."""

from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.history.history import FILENAME, History
from hf_ka.history.rollback import roll_back, stage_to_restore
from hf_ka.run.folder import RunFolder
from hf_ka.run.result import write_report


def rollback(folder: str | Path, index: int) -> History:
    """Later students stay on disk, and later stages of the run start from this one."""
    folder = Path(folder).expanduser()
    if not (folder / FILENAME).is_file() or (folder / "config.json").is_file():
        raise HfKaError(f"{folder} is no run folder. Name the output directory of a run.")

    with RunFolder(folder, needs_best=False) as run:
        target = stage_to_restore(run.history, index)
        if not run.has_student(target):
            raise HfKaError(f"{run.student(target)} has been deleted or damaged, so the run cannot go back to it.")

        if target is not run.history.best:
            roll_back(run.history, target)
        run.history.round.is_given_up |= not run.history.round.is_finished
        run.history.round.is_finished = True
        run.finish()
        write_report(run)  # also when a rollback that was killed is repeated
        return run.history
