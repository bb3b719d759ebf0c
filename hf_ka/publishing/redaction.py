"""Take local paths, prompts and error messages out of a history before it is published."""

import re
from collections.abc import Mapping
from typing import TypedDict, cast

from hf_ka.files import JsonObject
from hf_ka.history.history import History
from hf_ka.history.records import ModelRecord, ScreeningRecord, StageSettings, TeacherRecord
from hf_ka.history.stage import Status

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


class _StoredStage(TypedDict):
    """The keys of a stage in `history.json` that can hold something private."""

    status: str
    reason: str
    teacher: TeacherRecord | None
    screening: ScreeningRecord | None
    settings: StageSettings


class _StoredRun(TypedDict):
    """Likewise for a whole run."""

    student: ModelRecord
    vocabulary: JsonObject | None
    stages: list[_StoredStage]


def repo_of(model: ModelRecord) -> str:
    """A model's Hub id. That is its name, unless it is a teacher that was given another one."""
    return str(model.get("repo") or model["name"])


def is_on_hub(model: ModelRecord) -> bool:
    """Whether a model came from the Hub. `models/big` could be a folder too, but only the Hub gives a revision."""
    return bool(model.get("revision") and _HUB_ID.fullmatch(repo_of(model)))


def public_history(history: History) -> History:
    """A copy in which local models and files go by their base names."""
    # The JSON is edited, not the dataclasses, so that earlier runs keep their own version numbers and keys.
    record = history.to_dict()
    for run in cast(list[_StoredRun], [record, *cast(list[JsonObject], record["lineage"])]):
        _redact_run(run)
    public = History.from_dict(record)
    for one in public.rounds:
        one.is_finished = True  # or the end of a round would be one more commit, with the same model
    return public


def _redact_run(run: _StoredRun) -> None:
    teachers = [stage["teacher"] or stage["settings"].get("reverse_model") for stage in run["stages"]]
    for teacher in filter(None, teachers):
        teacher["options"].pop("prompt", None)  # it can hold examples

    models = [run["student"], *filter(None, teachers)]
    local_models = [model for model in models if "name" in model and not is_on_hub(model)]

    # The longest path is replaced first, since a shorter one may be a part of it.
    paths = sorted((model["name"] for model in local_models), key=len, reverse=True)
    base_names = {path: _base_name(path) for path in paths}

    for model in local_models:
        model["name"] = base_names[model["name"]]
        model["revision"] = None
    if run["vocabulary"]:
        run["vocabulary"]["base_model"] = run["student"].get("name", "")
    for stage in run["stages"]:
        _redact_stage(stage, base_names)


def _redact_stage(stage: _StoredStage, base_names: Mapping[str, str]) -> None:
    # An error message can quote any path or sentence.
    if stage["status"] == Status.FAILED:
        stage["reason"] = "The teacher could not be used."

    stage["reason"] = _shorten_paths(stage["reason"], base_names)
    for member in stage["settings"].get("mixture", []):
        member["teacher"] = _shorten_paths(member["teacher"], base_names)
    screening = stage["screening"]
    if screening:
        screening["reason"] = _shorten_paths(screening["reason"], base_names)
        screening["teacher"] = _shorten_paths(screening["teacher"], base_names)


def _shorten_paths(text: str, base_names: Mapping[str, str]) -> str:
    for path, base_name in base_names.items():
        text = text.replace(path, base_name)
    return text


def _base_name(path: str) -> str:
    """The last part of a path, which may have been recorded on another operating system."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]
