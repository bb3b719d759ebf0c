"""`dry_run`: what a run would do, and what that would cost on this machine. Nothing is trained or written."""

from collections.abc import Sequence
from dataclasses import dataclass

from transformers import PreTrainedModel

from hf_ka.stages.context import RunContext
from hf_ka.terminal import format_table, printable
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.workflows.costs import Costs, PendingStage, PlannedStep
from hf_ka.workflows.protection import Protection


@dataclass(frozen=True)
class Plan:
    """Print it. `seconds` and `disk_bytes` are the estimates for all that the run has yet to do."""

    texts: list[str]
    steps: list[PlannedStep]
    disk_bytes: int
    notes: list[str]

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def __str__(self) -> str:
        rows = [["To do", "Updates", "Time"]]
        rows += [
            [step.name, f"{step.updates:,}" if step.updates else "", _duration(step.seconds)] for step in self.steps
        ]
        total = f"About {_duration(self.seconds)} on this machine, and {self.disk_bytes / 1e6:,.0f} MB of disk."

        lines = ["Dry run: nothing was trained or written.", "", *map(printable, self.texts), ""]
        lines += [format_table(rows, right=(1, 2)), "", total, *map(printable, self.notes)]
        return "\n".join(lines)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def plan_run(
    context: RunContext,
    model: PreTrainedModel,
    args: KATrainingArguments,
    protection: Protection,
    stages: Sequence[PendingStage],
    unlabelled: int = 0,
) -> Plan:
    """The estimates come from timing a few batches of the student. A teacher is priced by its size."""
    costs = Costs(context, model.to(args.device), args, sum(one.share for one in protection.replay), unlabelled)

    steps = []
    if not context.run.history.stages:
        steps.append(PlannedStep("score the model as it came", 0, costs.scoring))
    sources = sum(len(replay.text) for replay in protection.replay if replay.needs_translating)
    if sources and stages:
        steps.append(PlannedStep("translate the sources to replay", 0, sources * costs.a_sentence))
    for stage in stages:
        steps += costs.of_stage(stage)

    notes = ["A stage that stops early, or whose teacher is skipped, takes less."]
    for stage in stages:
        if stage.teacher and stage.teacher.translates_any_text and not stage.teacher.parameters:
            notes.append(f"The time that {stage.name} itself needs is not known, and not counted.")
    return Plan(_texts(context, protection, unlabelled), steps, costs.disk(stages), notes)


def _texts(context: RunContext, protection: Protection, unlabelled: int) -> list[str]:
    inputs = context.inputs
    lines = [f"train {part.pair}: {len(part.rows):,} pairs" for part in inputs.corpus.parts if not part.stands_in]
    lines += [
        f"replay {one.name}: {len(one.text):,} lines, {one.share:.0%} of the training" for one in protection.replay
    ]
    for split, sets in inputs.sets.items():
        lines += [f"{split} {name}: {len(eval_set.sources):,} sentences" for name, eval_set in sets.items()]
    if unlabelled:
        lines.append(f"monolingual: {unlabelled:,} sentences")
    return lines
