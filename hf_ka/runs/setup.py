"""A run's setup: the hashes and settings that it began with, and that a resumed run must match."""

import json

from hf_ka.files import JsonObject


def changes_between(stored: JsonObject, given: JsonObject) -> list[str]:
    """What differs, in words. A setting that a later release adds is not in the stored setup, and is no change."""
    was = json.loads(json.dumps(stored))
    now = json.loads(json.dumps(given))  # as it would be stored
    old_settings = was.pop("settings")

    changes = [f"the {name}" for name, value in was.items() if now.get(name, value) != value]
    for name, value in old_settings.items():
        if now["settings"].get(name, value) != value:
            changes.append(f"{name} (was {value}, now {now['settings'][name]})")
    return changes
