"""`dry_run`: what a run would do, and what that would cost on this machine. Nothing is trained or written."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_ka.corpus.batching import Batches
from hf_ka.distillation.methods import AUTO
from hf_ka.distillation.penalties import summed_cross_entropy
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.soft_targets.store import COMPACT_BYTES
from hf_ka.stages.candidates.blended import TRAINED_SHARES
from hf_ka.stages.context import RunContext
from hf_ka.teachers.backends.protocol import Abilities
from hf_ka.terminal import format_table, printable
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.workflows.protection import Protection

_TIMED_STEPS = 4
_TIMED_SENTENCES = 128
_FORWARD_SHARE = 1 / 3  # of a training step
_AUTO_COST = 2  # times a plain stage's, at most
_CHECKPOINT_SIZE = 3  # times the weights: AdamW keeps two more numbers for each
_CHECKPOINTS_AT_ONCE = 3  # the best, the latest, and the one being written


@dataclass(frozen=True)
class PendingStage:
    name: str
    teacher: Abilities | None = None


@dataclass(frozen=True)
class PlannedStep:
    name: str
    updates: int
    seconds: float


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
    costs = _Costs(context, model.to(args.device), args, protection)

    steps = []
    if not context.run.history.stages:
        steps.append(PlannedStep("score the model as it came", 0, costs.scoring))
    sources = sum(len(replay.text) for replay in protection.replay if replay.needs_translating)
    if sources and stages:
        steps.append(PlannedStep("translate the sources to replay", 0, sources * costs.a_sentence))
    steps += [costs.of_stage(stage, unlabelled) for stage in stages]

    notes = ["A stage that stops early, or whose teacher is skipped, takes less."]
    for stage in stages:
        if stage.teacher and stage.teacher.translates_any_text and not stage.teacher.parameters:
            notes.append(f"The time that {stage.name} itself needs is not known, and not counted.")
    return Plan(_texts(context, protection, unlabelled), steps, costs.disk(stages, unlabelled), notes)


def _texts(context: RunContext, protection: Protection, unlabelled: int) -> list[str]:
    inputs = context.inputs
    lines = [f"train {part.pair}: {len(part.rows):,} pairs" for part in inputs.corpus.parts]
    lines += [
        f"replay {one.name}: {len(one.text):,} lines, {one.share:.0%} of the training" for one in protection.replay
    ]
    for split, sets in inputs.sets.items():
        lines += [f"{split} {name}: {len(eval_set.sources):,} sentences" for name, eval_set in sets.items()]
    if unlabelled:
        lines.append(f"monolingual: {unlabelled:,} sentences")
    return lines


class _Costs:
    """In seconds."""

    def __init__(
        self, context: RunContext, model: PreTrainedModel, args: KATrainingArguments, protection: Protection
    ) -> None:
        self._context = context
        self._model = model
        self._args = args
        self._corpus = context.inputs.corpus

        batches = Batches(
            self._corpus.sources.lengths,
            self._corpus.labels.lengths,
            self._corpus.groups_of_rows(),
            budget=args.max_tokens,
            size=args.per_device_train_batch_size,
            temperature=args.sampling_temperature,
            world=args.world_size,
        )
        self._batches = len(batches) / (1 - sum(replay.share for replay in protection.replay))
        self._epochs = args.epochs(self._batches)
        self._a_batch = self._time_a_batch(batches)

        self._decoding = {
            split: sum(map(self._time_scoring, sets.values())) for split, sets in context.inputs.sets.items()
        }
        self.scoring = sum(self._decoding.values())
        self.a_sentence = self._decoding["dev"] / sum(len(dev.sources) for dev in context.inputs.dev.values())

    def of_stage(self, stage: PendingStage, unlabelled: int) -> PlannedStep:
        args = self._args
        if stage.teacher is None:
            updates = self._updates(growth=1)
            return PlannedStep(stage.name, updates, self._training(updates) + self._judging())

        size = stage.teacher.parameters / self._model.num_parameters()
        made_up = unlabelled + args.splices * len(self._corpus)
        growth = 1 + made_up / len(self._corpus)
        updates = self._updates(growth)

        translating = (made_up + args.screen_size) * size * self.a_sentence
        reading = (1 + size) * growth * self._batches * self._a_batch * _FORWARD_SHARE
        if not stage.teacher.translates_any_text or args.transfer in ("sequence", "both"):
            translating += len(self._corpus) * (1 + size) * self.a_sentence

        seconds = translating + reading + self._training(updates)
        if args.method == AUTO:
            seconds *= _AUTO_COST
        if args.control:
            seconds += self._training(updates) + self._decoding["test"]
        return PlannedStep(stage.name, updates, seconds + self._judging())

    def disk(self, stages: Sequence[PendingStage], unlabelled: int) -> int:
        """At its peak: every student, model/, and the last stage's checkpoints and two stores."""
        weights = sum(weight.numel() * weight.element_size() for weight in self._model.parameters())
        students = len(stages) + (0 if self._context.run.history.stages else 2)
        checkpoints = _CHECKPOINTS_AT_ONCE if stages else 0

        stores = 0.0
        if any(stage.teacher for stage in stages):
            is_auto = self._args.method == AUTO
            splices = self._args.splices or (2 if is_auto else 0)
            stores = (
                2 * COMPACT_BYTES * self._corpus.labels.lengths.sum() * (1 + splices + unlabelled / len(self._corpus))
            )
            further_trainings = (2 if is_auto else 0) + (1 if self._args.control else 0)
            checkpoints += further_trainings
        return int(weights * (students + checkpoints * _CHECKPOINT_SIZE) + stores)

    def _updates(self, growth: float) -> int:
        if self._args.max_steps > 0:
            return self._args.max_steps
        return round(self._epochs * growth * self._batches / self._args.gradient_accumulation_steps)

    def _training(self, updates: int) -> float:
        evaluations = np.ceil(updates / self._args.eval_steps if (self._args.eval_steps or 0) >= 1 else self._epochs)
        return updates * self._args.gradient_accumulation_steps * self._a_batch + evaluations * self._decoding["dev"]

    def _judging(self) -> float:
        blends = len(TRAINED_SHARES) if self._args.guard else 0
        return blends * self._decoding["dev"] + (1 + blends) * self._decoding["keep"] + self._decoding["test"]

    def _time_a_batch(self, batches: Batches) -> float:
        optimizer = torch.optim.AdamW(self._model.parameters(), lr=0.0, fused=True)

        def step(rows: list[int]) -> None:
            with torch.autocast(self._args.device.type, torch.bfloat16, enabled=self._args.bf16 or self._args.fp16):
                loss = summed_cross_entropy(self._model, self._corpus, np.array(rows))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

        self._model.train()
        first, *timed = itertools.islice(itertools.cycle(batches), 1 + _TIMED_STEPS)
        step(first)  # it makes the optimiser's state
        seconds = sum(self._seconds(partial(step, rows)) for rows in timed)
        self._model.eval()
        return seconds / _TIMED_STEPS

    def _time_scoring(self, eval_set: EvalSet) -> float:
        """This also tries the metric."""
        sample = eval_set.sample(_TIMED_SENTENCES, seed=0)
        seconds = self._seconds(lambda: self._context.scorer.evaluate(self._model, {"sample": sample}))
        return seconds * len(eval_set.sources) / len(sample.sources)

    def _seconds(self, work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        if self._args.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started
