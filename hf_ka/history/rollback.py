"""Make an earlier student the run's model again. The history keeps every stage, so that this too can be undone."""

from hf_ka.errors import HfKaError
from hf_ka.history.run import RunRecord
from hf_ka.history.stage import Stage, StageKind, Status

_EVER_KEPT = (Status.KEPT, Status.UNDONE)


def stage_to_restore(history: RunRecord, index: int) -> Stage:
    students = {stage.index: stage for stage in history.stages if stage.status in _EVER_KEPT}
    if index not in students:
        choices = ", ".join(f"{stage.index} ({stage.label})" for stage in students.values())
        raise HfKaError(f"The run has no student from a stage {index}. Choose one of {choices}.")
    return students[index]


def roll_back(history: RunRecord, target: Stage) -> None:
    """Afterwards the kept stages are `target` and those that it was trained on from."""
    ancestry = _ancestries(history)[target.index]
    for stage in history.stages:
        if stage.status in _EVER_KEPT:
            stage.status = Status.KEPT if stage.index in ancestry else Status.UNDONE

    reason = f"The run's model is the student of stage {target.index} again."
    index = history.stages[-1].index + 1
    history.stages.append(Stage(index, StageKind.ROLLBACK, Status.DONE, reason, restores=target.index))
    history.stages[-1].round = history.round.number


def _ancestries(history: RunRecord) -> dict[int, list[int]]:
    """For each stage that was ever kept, the stages that made its weights."""
    ancestries: dict[int, list[int]] = {}
    current: list[int] = []
    for stage in history.stages:
        if stage.restores is not None:
            current = ancestries[stage.restores]
        elif stage.status in _EVER_KEPT:
            current = [*current, stage.index]
            ancestries[stage.index] = current
    return ancestries
