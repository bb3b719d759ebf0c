"""The verdict on a run: is its model better than the model as it came, and what did each teacher add?"""

from collections.abc import Sequence
from typing import Self

from hf_ka.history.records import Credit, Outcome, SetChange, Shrinkage, TermCount
from hf_ka.history.run import RoundFate, RunKind, RunRecord
from hf_ka.history.shrinking import shrinkage_in_round
from hf_ka.history.stage import Stage, StageKind
from hf_ka.languages import pair_of
from hf_ka.metrics import metric_title

OLD_TEXT_UNMEASURED = "not measured, so the model may have got worse there"
_NONE_SMALLER = (
    "No smaller model stayed within the tolerance, so the run's model is the model as it came. "
    "More text, more epochs or a higher tolerance may find one."
)


class Verdict(str):
    """It is the text "better", "worse", "no measurable change" or, after `shrink`, "smaller", with the evidence.

    Attributes:
        sets: For each dev, keep and test set, a dict of its `split` and `name`, its scores `before` and `after`, the
            95% interval of their difference (`low`, `high`), its `p`, and its own `outcome`.
        round: The number of the round that it judges, against the model as that round began.
        teachers: For each kept teacher and set, a dict of what its `stage` added: against the student before it
            (`previous`), and against its `control` if it had one.

    Example:
        >>> if result.verdict == "better":
        ...     result.push_to_hub("me/my-model")
    """

    sets: list[SetChange]
    teachers: list[Credit]
    round: int

    def __new__(
        cls, outcome: str, sets: Sequence[SetChange] = (), teachers: Sequence[Credit] = (), round_number: int = 1
    ) -> Self:
        verdict = super().__new__(cls, outcome)
        verdict.sets = list(sets)
        verdict.teachers = list(teachers)
        verdict.round = round_number
        return verdict


def verdict_on(history: RunRecord) -> Verdict | None:
    """On the round that the run's model comes from, or on a later one that kept nothing. None if nothing was judged."""
    if not history.kept or not history.current.changes:
        return None
    credits = [credit for stage in history.students_of_round for credit in stage.credits]
    return Verdict(outcome_at(history, history.current).value, history.current.changes, credits, history.current.round)


def outcome_at(history: RunRecord, stage: Stage) -> Outcome:
    """Of its round, up to this stage. No set need show a collapse, since it is found on made-up sources."""
    return Outcome.WORSE if _has_collapsed(history, stage) else outcome_of(stage.changes)


def _has_collapsed(history: RunRecord, stage: Stage) -> bool:
    so_far = [one for one in history.kept if one.round == stage.round and one.index <= stage.index]
    return any(one.settings.get("collapsed") for one in so_far)


def outcome_of(changes: Sequence[SetChange]) -> Outcome:
    """Dev chose the model, so it speaks for a gain only where the new text has no test set."""
    if any(change["past_tolerance"] and change["outcome"] == Outcome.WORSE for change in _on_own_text(changes)):
        return Outcome.WORSE
    if any(change.get("is_shrunk") for change in changes):
        return Outcome.SMALLER

    shows_gain = any(change["outcome"] == Outcome.BETTER for change in _witnesses(changes))
    if shows_gain and not any(change["past_tolerance"] for change in changes):
        return Outcome.BETTER
    shows_loss = any(change["outcome"] == Outcome.WORSE for change in changes)
    return Outcome.WORSE if shows_loss and not shows_gain else Outcome.UNCHANGED


def _on_own_text(changes: Sequence[SetChange]) -> list[SetChange]:
    return [change for change in changes if not change.get("is_elsewhere")]


def _witnesses(changes: Sequence[SetChange]) -> list[SetChange]:
    new = [change for change in _on_own_text(changes) if change["split"] != "keep" and not change.get("is_old")]
    tested = {pair_of(change["name"]) for change in new if change["split"] == "test"}
    return [change for change in new if change["split"] == "test" or pair_of(change["name"]) not in tested]


def headline(verdict: Verdict) -> str:
    rival = "the model as it came" if verdict.round == 1 else f"the model before round {verdict.round}"
    if verdict == Outcome.UNCHANGED:
        return f"Verdict: no measurable change from {rival}"
    return f"Verdict: {verdict} than {rival}"


def verdict_rows(verdict: Verdict, metric: str) -> list[list[str]]:
    """A header, then a row for each set, and one for the terms of each set that has some."""
    shows_chrf = metric == "bleu" and all("chrf_change" in change for change in verdict.sets)
    rows = [["Set", f"{metric_title(metric)} before", "After", "Change", "95% interval"]]
    rows[0] += ["chrF change", "Verdict"] if shows_chrf else ["Verdict"]
    for change in verdict.sets:
        row = [_title(change), f"{change['before']:.2f}", f"{change['after']:.2f}"]
        row += [f"{change['after'] - change['before']:+.2f}", interval(change["low"], change["high"])]
        row += [f"{change['chrf_change']:+.2f}"] if shows_chrf else []
        rows.append([*row, change["outcome"]])

    for title, _, *figures in term_rows(verdict)[1:]:
        row = [f"{title}, term accuracy", *figures]
        rows.append(row + [""] * (len(rows[0]) - len(row)))
    return rows


def term_rows(verdict: Verdict) -> list[list[str]]:
    """A header, then for each set the share of its glossary terms that the model uses by itself."""
    rows = [["Set", "Terms", "Term accuracy before", "After", "Change"]]
    for change in verdict.sets:
        if "terms_after" in change:
            before, after = term_accuracy(change["terms_before"]), term_accuracy(change["terms_after"])
            figures = [f"{before:.1f}%", f"{after:.1f}%", f"{after - before:+.1f}"]
            rows.append([_title(change), f"{change['terms_after']['total']:,}", *figures])
    return rows


def term_accuracy(count: TermCount) -> float:
    """In per cent, of a set that has terms."""
    return 100 * count["used"] / count["total"]


def interval(low: float | None, high: float | None) -> str:
    return "unknown" if low is None or high is None else f"{low:+.2f} to {high:+.2f}"


def verdict_notes(verdict: Verdict, history: RunRecord) -> list[str]:
    """All that a reader needs beside the table."""
    notes = []
    is_unchanged = history.current.kind == StageKind.INITIAL
    shrinkage = shrinkage_in_round(history)
    if shrinkage is not None:
        notes += _specialist_notes(verdict, shrinkage)
    elif is_unchanged and history.kind == RunKind.SHRINKING:
        notes.append(_NONE_SMALLER if history.round.is_finished else "No smaller model has been kept so far.")
    elif is_unchanged and verdict.round == 1:
        notes.append("The run's model is the model as it came.")
    elif is_unchanged:
        notes.append(f"Round {verdict.round} kept no training, so the run's model is as it was.")
    if (
        is_unchanged
        and history.kind != RunKind.SHRINKING
        and history.round.is_finished
        and history.round.sizes
        and history.fate_of(history.round.number) == RoundFate.REFUSED
    ):
        notes.append("The round's pairs are remembered, and will join those of the next.")

    lost = [_title(change) for change in _on_own_text(verdict.sets) if change["past_tolerance"]]
    if lost:
        notes.append(f"It lost more than the tolerance allows on {', '.join(lost)}. That counts, significant or not.")
    if history.current.settings.get("passed") is False:
        notes.append(
            "No training passed every check, and the one that forgot least was kept, so that the model has the new "
            "pairs. To go back to the model before this round, use `hf-ka rollback`."
        )

    added = [_title(change) for change in verdict.sets if change.get("is_added")]
    if added:
        notes.append(
            f"The model could not translate {', '.join(added)}, so that is compared with it after the surgery."
        )
    if any(change["low"] is None for change in verdict.sets):
        notes.append("An interval is unknown where the student to compare with has been deleted.")
    if not is_unchanged and shrinkage is None:
        notes += old_text_notes(verdict, history)
    if history.unwatched and history.kind != RunKind.SHRINKING:
        notes.append(f"No references watched {some_of(history.unwatched)}, which the model also translates.")
    if verdict.round > 1 and history.rounds[0].migrated_from and not history.rounds[0].is_rejudged:
        notes.append("Round 1 is from an earlier release, which kept no record of the sentences that it trained on.")
    witnesses = _witnesses(verdict.sets)
    if not is_unchanged and any(change["split"] == "dev" for change in witnesses):
        notes.append("Without a test set, dev decides this verdict. Dev also chose the model, so it is optimistic.")
    gains_on_dev = any(change["split"] == "dev" and change["outcome"] == Outcome.BETTER for change in verdict.sets)
    if gains_on_dev and not any(change["outcome"] == Outcome.BETTER for change in witnesses):
        notes.append("No test set shows the gain. Dev chose this model, so its gain there proves nothing.")
    for title, reasons in history.round.dirty_sets.items():
        found = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        notes.append(f"The set {title} was scored as it is, but looks dirty: {found}.")
    counts = [f"{count:,} {reason}" for reason, count in history.left_out.items() if count]
    if counts:
        notes.append(f"Lines left out of the training: {'; '.join(counts)}.")

    for stage in history.students_of_round:
        notes += [_credit_line(stage, credit, history.metric) for credit in stage.credits]
    return notes


def _specialist_notes(verdict: Verdict, shrinkage: Shrinkage) -> list[str]:
    """What a smaller model is for, and what text it was and was not measured on."""
    notes = [f"It is a specialist for {some_of(shrinkage['pairs'])}."]
    if shrinkage["dropped_pairs"]:
        notes.append(f"Dropped, and no longer translated: {', '.join(shrinkage['dropped_pairs'])}.")
    if shrinkage["dropped_languages"]:
        notes.append(f"Every other pair was dropped, and with them {shrinkage['dropped_languages']} languages.")

    guarded = [_title(change) for change in verdict.sets if change["split"] != "test"]
    notes.append(f"Held to the tolerance on {some_of(guarded)}.")
    elsewhere = [_title(change) for change in verdict.sets if change.get("is_elsewhere")]
    if elsewhere:
        notes.append(f"Other text, where a loss is reported and refuses nothing: {some_of(elsewhere)}.")
    return [*notes, "It was measured only on the sets in this table, and may be much worse on other text."]


def old_text_notes(verdict: Verdict, history: RunRecord) -> list[str]:
    """Which old text was measured with references, and which without."""
    with_references = [_title(change) for change in verdict.sets if change.get("is_old")]
    agreement = history.current.settings.get("agreement", {})
    notes = []
    if with_references:
        notes.append(f"Old text, measured with references: {some_of(with_references)}.")
    if agreement:
        shares = ", ".join(f"{share:.0%} in {pair}" for pair, share in agreement.items())
        meaning = "That rules out a collapse, and not a small loss. To measure one, give --keep."
        if _has_collapsed(history, history.current):
            meaning = "It has lost much of what it knew. Try a lower --learning-rate."
        notes.append(
            f"Old text, measured without references: on made-up sources the model chooses the tokens that it used to, "
            f"{shares}. {meaning}"
        )
    return notes or [f"Old text: {OLD_TEXT_UNMEASURED}."]


def some_of(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _title(change: SetChange) -> str:
    return f"{change['split']} {change['name']}"


def _credit_line(stage: Stage, credit: Credit, metric: str) -> str:
    """A teacher gets the smaller of its two leads: a control that lost ground earns it nothing."""
    lead = credit["previous"]
    rival = "the student before it"
    control = credit["control"]
    if control is not None and control["difference"] < lead["difference"]:
        lead = control
        rival = "its control"

    line = (
        f"{stage.label} is credited with {lead['difference']:+.2f} {metric_title(metric)} on {credit['split']} "
        f"{credit['name']} ({interval(lead['low'], lead['high'])}), beyond {rival}."
    )
    if control is None and lead["difference"] > 0:
        line += " It had no control, so part of that may come from training longer."
    return line
