"""What each teacher added, beside its control, or why it added nothing."""

from dataclasses import dataclass, replace

from hf_ka.history.records import Comparison, Outcome
from hf_ka.history.run import RunRecord
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.history.verdict import Verdict, verdict_notes
from hf_ka.reporting.bars import Bar
from hf_ka.reporting.domains import general_notes

_RIVALS = {
    "previous": "Against the student before it",
    "control": "Against its control: the same training without the teacher",
}
_FATES = {
    Status.REFUSED: "This training was discarded.",
    Status.SKIPPED: "Nothing was trained with it.",
    Status.FAILED: "It could not be used.",
    Status.UNDONE: "It was kept and then rolled back, so the model has nothing of it.",
}


@dataclass(frozen=True)
class Contribution:
    """One stage's part in the model."""

    stage: Stage
    sentences: list[str]  # its credit if it was kept, and else its fate
    changes: list[Bar]


def contributions(history: RunRecord, verdict: Verdict | None) -> list[Contribution]:
    """Nothing for a run without teachers. Else the adaptation is listed too, since they get no credit for its gain."""
    if not any(stage.taught_by for stage in history.stages_of_round):
        return []

    stages = [stage for stage in history.stages_of_round if stage.kind in (StageKind.ADAPT, StageKind.TEACHER)]
    return [Contribution(stage, _sentences(history, verdict, stage), _changes(stage)) for stage in stages]


def _sentences(history: RunRecord, verdict: Verdict | None, stage: Stage) -> list[str]:
    if not stage.kept:
        return [_FATES[stage.status]]
    if verdict is None:
        return []

    # The verdict words the credits, so that the terminal, the model card and this page agree.
    stages = [other if other is stage else replace(other, credits=[]) for other in history.stages]
    general = general_notes(history, verdict)
    return [note for note in verdict_notes(verdict, replace(history, stages=stages)) if note not in general]


def _changes(stage: Stage) -> list[Bar]:
    changes = []
    for credit in stage.credits:
        changes.append(_against(stage, "previous", credit["split"], credit["name"], credit["previous"]))
        if credit["control"] is not None:
            changes.append(_against(stage, "control", credit["split"], credit["name"], credit["control"]))

    # A stage that was refused, or stored by an earlier release, has no credits.
    return changes or _on_test(stage) or _against_control_on_dev(stage)


def _on_test(stage: Stage) -> list[Bar]:
    return [
        _against(stage, rival, "test", name, stage.comparisons[rival][name])
        for name in stage.comparisons.get("previous", {})
        for rival in _RIVALS
        if name in stage.comparisons.get(rival, {})
    ]


def _against_control_on_dev(stage: Stage) -> list[Bar]:
    if stage.control is None or stage.dev is None:
        return []

    control_scores = stage.control.dev.by_set()
    return [
        Bar(f"dev {name}", _RIVALS["control"], control_scores[name], score)
        for name, score in stage.dev.by_set().items()
    ]


def _against(stage: Stage, rival: str, split: str, name: str, comparison: Comparison) -> Bar:
    scores = stage.scores_on(split)
    assert scores is not None  # or it could not have been compared
    after = scores.pairs[name].score

    low, high = comparison.get("low"), comparison.get("high")
    outcome = "" if low is None or high is None else Outcome.of_interval(low, high).value
    return Bar(f"{split} {name}", _RIVALS[rival], after - comparison["difference"], after, low, high, outcome)
