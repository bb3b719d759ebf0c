"""Where a model came from: its name, commit and licence, and the history that travels with it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hf_ka.errors import HfKaError, first_line
from hf_ka.files import JsonObject
from hf_ka.history.history import FILENAME, History
from hf_ka.history.records import ModelRecord
from hf_ka.history.run import Round, RunKind
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.models.locating import license_of, loaded_revision, optional_file
from hf_ka.terminal import get_logger

if TYPE_CHECKING:
    from transformers import PreTrainedModel

logger = get_logger(__name__)

EVS_FILE = "evs_report.json"
_HISTORY_ATTRIBUTE = "_hf_ka_history"


class ModelOrigin(NamedTuple):
    """What is known of a model's past."""

    record: ModelRecord
    history: History  # without stages, for a model that hf-ka did not make


def carry(model: "PreTrainedModel", history: History) -> None:
    """Attach a history to a model that was changed in memory, since its files no longer describe it."""
    setattr(model, _HISTORY_ATTRIBUTE, history)


def origin_of(model: "PreTrainedModel") -> ModelOrigin:
    """Read a model's origin from the history attached to it, or else from the files that it was loaded from."""
    carried = getattr(model, _HISTORY_ATTRIBUTE, None)
    if carried is not None:
        return ModelOrigin(_name_only(""), carried)

    name = getattr(model, "name_or_path", "")
    if not name:
        return ModelOrigin(_name_only(type(model).__name__), History())

    revision = loaded_revision(model)
    record = ModelRecord(name=name, revision=revision, license=None)
    try:
        record["license"] = license_of(name, revision)
        history = _stored_history(name, revision)
    except HfKaError as error:
        logger.warning("The student's history is ignored: %s", error)
        history = History()
    return ModelOrigin(record, history)


def surgery_history(base: ModelOrigin, report: JsonObject) -> History:
    """Record a surgery as a stage, so that the base model's licence and lineage pass through it."""
    return History(
        kind=RunKind.EXTENSION,
        student=base.record,
        stages=[Stage(1, StageKind.SURGERY, Status.KEPT)],
        vocabulary=report,
        rounds=[Round(kind=RunKind.EXTENSION)],
        lineage=base.history.as_lineage(),
    )


def history_of_report(path: Path) -> History:
    """Make a history for a model that has only a surgery's report beside it."""
    try:
        report = json.loads(path.read_text("utf-8-sig"))
        base = _name_only(report["base_model"])
    except (ValueError, KeyError, TypeError) as error:
        raise HfKaError(f"{path} is damaged ({first_line(error)}). Repeat `hf-ka evs`, or remove the file.") from error
    return surgery_history(ModelOrigin(base, History()), report)


def _stored_history(name: str, revision: str | None) -> History:
    """The history among a model's files; an empty one if there is none."""
    history_file = optional_file(name, FILENAME, revision)
    if history_file:
        return History.load(history_file)

    report_file = optional_file(name, EVS_FILE, revision)
    if report_file:
        return history_of_report(report_file)
    return History()


def _name_only(name: str) -> ModelRecord:
    return ModelRecord(name=name, revision=None, license=None)
