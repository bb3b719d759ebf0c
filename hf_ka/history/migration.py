"""Upgrade a stored history to today's format: one pure function for each version that was released."""

import copy
from typing import NotRequired, TypedDict, cast

from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject
from hf_ka.history.records import SetChange
from hf_ka.history.run import FORMAT_VERSION
from hf_ka.languages import pair_of

TEXT_BEFORE_MIGRATION = "text before migration"  # the key in `setup` of the hashes that formats 1 and 2 made
_TEXT_KEYS = ("training data", "dev data", "test data", "keep data", "replayed data", "text to back-translate")


class _OldStage(TypedDict):
    kind: str
    changes: NotRequired[list[SetChange]]


class _OldHistory(TypedDict):
    format_version: int
    kind: str
    setup: dict[str, JsonObject]
    stages: list[_OldStage]
    vocabulary: dict[str, list[str]] | None
    rounds: NotRequired[list[JsonObject]]


def upgraded(record: JsonObject) -> JsonObject:
    version = cast(int, record["format_version"])
    if version > FORMAT_VERSION:
        raise HfKaError(f"It has format {version}, from a newer hf-ka. Upgrade hf-ka.")
    if version == FORMAT_VERSION:
        return record
    # Format 2 only added keys to format 1, so one function reads both.
    return cast(JsonObject, _to_format_3(cast(_OldHistory, copy.deepcopy(record))))


def _to_format_3(record: _OldHistory) -> _OldHistory:
    """The stages become the first round, and the verdict's rows say what today's rule asks of them."""
    setup = record.setdefault("setup", {})
    kind = record.get("kind", "accumulation")
    pairs = list(dict.fromkeys(map(pair_of, setup.get("training data") or setup.get("dev data") or {})))
    vocabulary = record.get("vocabulary")
    if kind == "extension" and vocabulary:
        pairs = vocabulary["new_pairs"]

    # These hashed the text as the old rules had split it. Today's hash it as it is given.
    old_hashes = {key: setup.pop(key) for key in _TEXT_KEYS if key in setup}
    if old_hashes:
        setup[TEXT_BEFORE_MIGRATION] = cast(JsonObject, old_hashes)

    settings = setup.get("settings", {})
    for stage in record["stages"]:
        for change in stage.get("changes", []):
            change["is_old"] = change["split"] == "keep" or bool(pairs and pair_of(change["name"]) not in pairs)
            change["is_added"] = change["before_stage"] > 0
            change["past_tolerance"] = change["before"] - change["after"] > cast(float, settings.get("tolerance", 0.5))

    # A run that was killed between two teachers cannot be told from one that ended, and need not be.
    kinds = {stage["kind"] for stage in record["stages"]}
    is_finished = bool(kinds & {"adapt", "teacher", "extend", "rollback"})
    first_round = {"number": 1, "kind": kind, "pairs": pairs, "is_finished": is_finished}
    record["rounds"] = [{**first_round, "migrated_from": record["format_version"]}]
    record["format_version"] = FORMAT_VERSION
    return record
