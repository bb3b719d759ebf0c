"""The new text and the old: which sets are which, and how the model changed on each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hf_ka.history.records import Outcome, SetChange
from hf_ka.history.run import RunRecord
from hf_ka.history.verdict import OLD_TEXT_UNMEASURED, Verdict, some_of, verdict_notes
from hf_ka.reporting.bars import Bar

_WORST_FIRST = (Outcome.WORSE, Outcome.BETTER, Outcome.UNCHANGED)
_ROLES = {
    "dev": "Used to choose the model, so it is optimistic.",
    "keep": "Must not get worse, and is never trained on.",
    "test": "Used for no decision, so it is the figure to trust.",
}


@dataclass(frozen=True)
class Domain:
    """The sets of the new text, or those of the old."""

    summary: str  # empty where there is no set
    changes: list[Bar]


def new_and_old(verdict: Verdict) -> tuple[Domain, Domain]:
    old = [change for change in verdict.sets if change.get("is_old", change["split"] == "keep")]
    new = [change for change in verdict.sets if change not in old]
    return _domain(new), _domain(old)


def general_notes(history: RunRecord, verdict: Verdict) -> list[str]:
    """The verdict's notes without the teachers' credits, which have their own part of the page."""
    stages = [replace(stage, credits=[]) for stage in history.stages]
    notes = verdict_notes(verdict, replace(history, stages=stages))
    return [note for note in notes if OLD_TEXT_UNMEASURED not in note]  # the page has that above them


def _domain(changes: Sequence[SetChange]) -> Domain:
    clauses = []
    for outcome in _WORST_FIRST:
        titles = [_title(change) for change in changes if change["outcome"] == outcome]
        if titles:
            clauses.append(f"{outcome} on {some_of(titles, most=4)}")

    return Domain("; ".join(clauses), [_score_change(change) for change in changes])


def _title(change: SetChange) -> str:
    return f"{change['split']} {change['name']}"


def _score_change(change: SetChange) -> Bar:
    remark = _ROLES[change["split"]]
    if change.get("is_added"):
        remark += " The pair was added, so the first score is from after the surgery."
    if change.get("is_elsewhere"):
        remark = "Other text than the model was shrunk for."
    elif change["past_tolerance"]:
        remark += " It fell by more than the tolerance."

    return Bar(
        title=_title(change),
        remark=remark,
        before=change["before"],
        after=change["after"],
        low=change["low"],
        high=change["high"],
        outcome=change["outcome"],
    )
