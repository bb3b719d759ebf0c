"""Set a stage's model beside its rivals, set by set: the model as it came, the student before it, and its control."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from hf_ka.evaluation.evidence import (
    OWN_METRIC,
    SURE_LEAD,
    Lead,
    lead_between,
    losses_between,
    shows_in_each_measure,
)
from hf_ka.evaluation.statistics import Statistics
from hf_ka.history.records import Comparison, Credit, Outcome, SetChange
from hf_ka.history.scores import ControlScores, SetScores
from hf_ka.history.stage import SPLITS, Stage
from hf_ka.languages import pair_of
from hf_ka.metrics import quality_name
from hf_ka.runs.statistics import StageStatistics
from hf_ka.stages.context import RunContext


@dataclass(frozen=True)
class Scored:
    """A model's scores, and the statistics behind them; those are None once they cannot be had any more."""

    scores: Stage | ControlScores
    statistics: StageStatistics | None

    def on(self, split: str, name: str) -> SetScores | None:
        scores = self.scores.scores_on(split)
        return scores.pairs.get(name) if scores else None


def scored_after(context: RunContext, stage: Stage) -> Scored:
    return Scored(stage, context.statistics_after(stage))


def comparison(context: RunContext, before: Scored, after: Scored, split: str, name: str) -> Comparison | None:
    old, new = before.on(split, name), after.on(split, name)
    if old is None or new is None or before.statistics is None or after.statistics is None:
        return None

    quality = context.scorer.quality
    signatures = {"bleu": new.bleu_signature, "chrf": new.chrf_signature}
    old_rows, new_rows = before.statistics[split, name], after.statistics[split, name]
    found = context.scorer.difference(old_rows, new_rows)

    # The parts on which a user's function was called need not average to its score of the whole.
    difference = new.score - old.score
    scale = 1
    if OWN_METRIC in new_rows and _is_sum_of(old, old_rows[OWN_METRIC]) and _is_sum_of(new, new_rows[OWN_METRIC]):
        scale = len(new_rows[OWN_METRIC])
    return Comparison(
        metric=quality_name(quality),
        difference=difference,
        p=found.p,
        low=difference + scale * (found.low - found.value),
        high=difference + scale * (found.high - found.value),
        signature=signatures.get(quality_name(quality), ""),
    )


def _is_sum_of(whole: SetScores, parts: Statistics) -> bool:
    """Such as a count of the sentences that are right."""
    return math.isclose(whole.score, parts[:, 0].sum())


def comparisons_on(context: RunContext, split: str, before: Scored, after: Scored) -> dict[str, Comparison]:
    found = {name: comparison(context, before, after, split, name) for name in context.inputs.sets[split]}
    return {name: one for name, one in found.items() if one is not None}


def changes_since_the_start(context: RunContext, stage: Stage, model: Scored, tolerance: float) -> list[SetChange]:
    """Each set is compared with the first stage that was scored on it. For a new pair that is the surgery."""
    earlier = [one for one in context.run.history.stages if one.index < stage.index]

    changes = []
    for split in SPLITS:
        for name in context.inputs.sets[split]:
            first = next((one for one in earlier if Scored(one, None).on(split, name)), stage)
            before = model if first is stage else scored_after(context, first)
            old, new = before.on(split, name), model.on(split, name)
            assert old is not None and new is not None

            found = comparison(context, before, model, split, name)
            is_protected = (split, name) in context.inputs.protected
            loss = old.score - new.score
            outcome = Outcome.UNCHANGED
            if found is not None and before.statistics is not None and model.statistics is not None:
                old_rows, new_rows = before.statistics[split, name], model.statistics[split, name]
                outcome = _outcome(found, lead_between([old_rows], [new_rows]))
                if is_protected and OWN_METRIC not in new_rows:
                    loss = max(losses_between(old_rows, new_rows).values())
            # The guard holds a protected set to the tolerance, whether or not its fall is measurable.
            if is_protected and loss > tolerance:
                outcome = Outcome.WORSE
            change = SetChange(
                split=split,
                name=name,
                before_stage=first.index,
                before=old.score,
                after=new.score,
                low=found["low"] if found else None,
                high=found["high"] if found else None,
                p=found["p"] if found else None,
                outcome=outcome.value,
                past_tolerance=loss > tolerance,
                is_old=split == "keep" or pair_of(name) not in context.inputs.taught_pairs,
                chrf_change=new.chrf - old.chrf,
            )
            changes.append(change)
    return changes


def _outcome(found: Comparison, lead: Lead) -> Outcome:
    if lead.pooled > SURE_LEAD and shows_in_each_measure(lead, found["difference"]):
        return Outcome.BETTER
    is_worse = found["high"] < 0 or (lead.pooled < -SURE_LEAD and found["difference"] < 0)
    return Outcome.WORSE if is_worse else Outcome.UNCHANGED


def credits(context: RunContext, stage: Stage, model: Scored, rivals: Mapping[str, Scored]) -> list[Credit]:
    """What a teacher's stage added in the pairs that it taught: on test where they have such a set, and else on dev."""
    assert stage.screening is not None

    found = []
    for pair in stage.screening["pairs"]:
        split = "test" if pair in map(pair_of, context.inputs.test) else "dev"
        for name in context.inputs.sets[split]:
            if pair_of(name) != pair:
                continue
            previous = comparison(context, rivals["previous"], model, split, name)
            assert previous is not None  # the best student is never gone
            control = comparison(context, rivals["control"], model, split, name) if "control" in rivals else None
            found.append(Credit(stage=stage.index, split=split, name=name, previous=previous, control=control))
    return found
