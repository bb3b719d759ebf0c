"""Where a model came from: its name, commit and licence, and the history that travels with it."""

import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

from hf_ka.errors import HfKaError, first_line
from hf_ka.history.history import FILENAME, History
from hf_ka.history.stage import Stage
from hf_ka.models.locating import license_of, loaded_revision, optional_file

logger = logging.getLogger(__name__)
EVS_FILE = "evs_report.json"
_CARRIED = "_hf_ka_history"


class Origin(NamedTuple):
    record: dict[str, Any]  # name, revision, license
    history: History  # without stages, for a model that hf-ka did not make


def carry(model: Any, history: History) -> None:
    """For a model that was changed in memory, so that the files it was loaded from no longer describe it."""
    setattr(model, _CARRIED, history)


def origin_of(model: Any) -> Origin:
    if (carried := getattr(model, _CARRIED, None)) is not None:
        return Origin({"name": "", "revision": None, "license": None}, carried)
    if not (name := getattr(model, "name_or_path", "")):
        return Origin({"name": type(model).__name__, "revision": None, "license": None}, History())
    revision = loaded_revision(model)
    record = {"name": name, "revision": revision, "license": None}
    try:
        record["license"] = license_of(name, revision)
        if path := optional_file(name, FILENAME, revision):
            return Origin(record, History.load(path))
        if path := optional_file(name, EVS_FILE, revision):
            return Origin(record, history_of_report(path))
    except HfKaError as error:
        logger.warning("The student's history is ignored: %s", error)
    return Origin(record, History())


def surgery_history(base: Origin, report: dict[str, Any]) -> History:
    """The surgery as a stage, so that the base model's licence and lineage pass through it."""
    stages = [Stage(1, "surgery", "kept")]
    return History("extension", base.record, stages=stages, vocabulary=report, lineage=base.history.as_lineage())


def history_of_report(path: Path) -> History:
    """For a model that has a surgery's report beside it, but no history."""
    try:
        report = json.loads(path.read_text("utf-8-sig"))
        record = {"name": report["base_model"], "revision": None, "license": None}
    except (ValueError, KeyError, TypeError) as error:
        raise HfKaError(f"{path} is damaged ({first_line(error)}). Repeat `hf-ka evs`, or remove the file.") from error
    return surgery_history(Origin(record, History()), report)
