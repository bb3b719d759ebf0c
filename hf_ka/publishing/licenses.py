"""The licences that bear on a student: its base model's, and those of the teachers it learned from."""

import re

from hf_ka.history.history import History, runs_of
from hf_ka.history.records import ModelRecord, TeacherRecord
from hf_ka.publishing.redaction import is_on_hub

_NON_COMMERCIAL = re.compile(r"(?<![a-z])nc(?![a-z])|non.?commercial|research|apple-amlr", re.IGNORECASE)
# The Hub refuses a card with an id that it does not know, and a local card may declare anything.
_KNOWN_TO_HUB = re.compile(r"apache-2\.0|mit|bsd-[23]-clause|(a|l)?gpl-3\.0|mpl-2\.0|cc0-1\.0|cc-by(-nc)?(-sa)?-4\.0")


def base_models(history: History) -> list[ModelRecord]:
    """The models that a reader can know by name, among those that the runs began with. The oldest comes first.

    A later run that began from a folder, such as `run1/model`, only went on with the run before it.
    """
    first, *later = (run.student for run in runs_of(history))
    return [model for model in [first, *filter(is_on_hub, later)] if model.get("name")]


def licensed_base(history: History) -> ModelRecord | None:
    """The nearest ancestor that declares a licence. A run folder's student has no card, so it declares none."""
    for run in reversed(runs_of(history)):
        if run.student.get("license"):
            return run.student
    return None


def kept_teachers(history: History) -> list[TeacherRecord]:
    """The teachers of the whole lineage whose stage was kept. The others left nothing in the weights."""
    teachers = []
    for run in runs_of(history):
        teachers += [stage.taught_by for stage in run.kept if stage.taught_by]
    return teachers


def license_id(history: History) -> str | None:
    """The base model's licence, if the Hub will take it as metadata."""
    base = licensed_base(history)
    if base is None:
        return None

    declared = base["license"] or ""
    checked_by_hub = is_on_hub(base) and declared != "other" and "," not in declared
    if checked_by_hub or _KNOWN_TO_HUB.fullmatch(declared):
        return declared
    return None


def license_warnings(history: History) -> list[str]:
    """A sentence for each licence that is non-commercial, and for each teacher whose licence is unknown."""
    warnings = []

    base = licensed_base(history)
    if base and _NON_COMMERCIAL.search(base["license"] or ""):
        # The card in an earlier run's folder only hands on the licence of that run's base model.
        bases = base_models(history)
        name = bases[-1]["name"] if bases and base not in bases else base["name"]
        warnings.append(f"The base model {name} has a non-commercial licence ({base['license']}).")

    for teacher in kept_teachers(history):
        warning = _teacher_warning(teacher)
        if warning and warning not in warnings:
            warnings.append(warning)
    return warnings


def _teacher_warning(teacher: TeacherRecord) -> str | None:
    name = teacher["name"]
    declared = teacher.get("license")
    if not declared or declared in ("unknown", "other"):
        return f"The licence of the teacher {name} is unknown. Check its terms before you use this model."
    if _NON_COMMERCIAL.search(declared):
        return f"The teacher {name} has a non-commercial licence ({declared}), which may bind this model."
    return None
