"""The licences that bear on a student: its base model's, and those of the teachers it learned from."""

import re
from typing import Any

from hf_ka.history.history import History
from hf_ka.publishing.export import is_on_hub

_NON_COMMERCIAL = re.compile(r"(?<![a-z])nc(?![a-z])|non.?commercial|research|apple-amlr", re.IGNORECASE)
# The Hub refuses a card with an id that it does not know, and a local card may declare anything.
_COMMON = re.compile(r"apache-2\.0|mit|bsd-[23]-clause|(a|l)?gpl-3\.0|mpl-2\.0|cc0-1\.0|cc-by(-nc)?(-sa)?-4\.0")


def runs(history: History) -> list[History]:
    """The lineage, then the history itself."""
    return [*map(History.from_dict, history.lineage), history]


def licensed_base(history: History) -> dict[str, Any]:
    """The nearest ancestor that declares a licence; a run folder's student has no card, so it declares none."""
    return next((run.student for run in reversed(runs(history)) if run.student.get("license")), {})


def license_id(history: History) -> str | None:
    """The base model's licence, if the Hub will take it as metadata."""
    base = licensed_base(history)
    name = base.get("license", "")
    checked_by_hub = is_on_hub(base) and name != "other" and "," not in name
    return name if checked_by_hub or _COMMON.fullmatch(name) else None


def license_warnings(history: History) -> list[str]:
    """A teacher whose stage was not kept left nothing in the weights."""
    found, base = [], licensed_base(history)
    if _NON_COMMERCIAL.search(base.get("license", "")):
        found.append(f"The base model {base['name']} has a non-commercial licence ({base['license']}).")
    for teacher in (stage.teacher for run in runs(history) for stage in run.stages if stage.kept and stage.teacher):
        name, declared = teacher["name"], teacher.get("license")
        if declared in (None, "", "unknown", "other"):
            found.append(f"The licence of the teacher {name} is unknown. Check its terms before you use this model.")
        elif _NON_COMMERCIAL.search(declared):
            found.append(f"The teacher {name} has a non-commercial licence ({declared}), which may bind this model.")
    return list(dict.fromkeys(found))
