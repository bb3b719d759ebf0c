"""A dry run's plan. Each step says what it would cost; this file times the student, and adds it all up."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from transformers import PretrainedConfig

from hf_ka.corpus.batching import Batches, default_budget
from hf_ka.corpus.corpus import Corpus, PairOrigin
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.history.stage import SPLITS
from hf_ka.models.memory import take_turn
from hf_ka.run.footprint import COLAB_T4, GIB, Gpu, Workload, fit_on, peaks_on, precision_for
from hf_ka.run.run import Run
from hf_ka.terminal import format_table, printable
from hf_ka.trainers.adapters import with_adapters
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.penalties import summed_cross_entropy

_TIMED_STEPS = 4
_TIMED_SENTENCES = 128


@dataclass(frozen=True)
class PlannedWork:
    """One row of the plan."""

    name: str
    seconds: float
    updates: int = 0
    students: int = 0  # that it may add to the folder
    scratch_bytes: float = 0  # that it needs meanwhile
    note: str = ""
    teacher: PretrainedConfig | None = None  # if it reads an encoder-decoder


@dataclass(frozen=True)
class Plan:
    """Print it. `seconds`, `disk_bytes` and `gpu_bytes` are the estimates for all that the run has yet to do."""

    texts: list[str]
    steps: list[PlannedWork]
    disk_bytes: int
    gpu_bytes: int  # on this machine's GPU, or without one on a T4
    notes: list[str]

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def __str__(self) -> str:
        rows = [["To do", "Updates", "Time"]]
        rows += [[one.name, f"{one.updates:,}" if one.updates else "", _duration(one.seconds)] for one in self.steps]
        total = f"About {_duration(self.seconds)} on this machine, and {self.disk_bytes / 1e6:,.0f} MB of disk."

        lines = ["Dry run: nothing was trained or written.", "", *map(printable, self.texts), ""]
        lines += [format_table(rows, right=(1, 2)), "", total, *map(printable, self.notes)]
        return "\n".join(lines)


@dataclass(frozen=True)
class Effort:
    """How much work a training is, on any machine. Roughly: filters drop some pairs, and it may stop early."""

    pairs: float  # in an epoch
    epochs: float
    updates: int


def effort_of(args: KATrainingArguments, corpus: Corpus, made_up: int = 0, replay_share: float = 0.0) -> Effort:
    """`corpus` holds the user's pairs. The made-up ones are taken to be as long as those."""
    growth = made_up / len(corpus) + (0 if corpus.stands_in else 1)
    budget = args.max_tokens or default_budget(int(growth * corpus.labels.lengths.sum()))

    growth /= 1 - replay_share
    batches = growth * len(_batches(args, corpus, budget))
    epochs = args.epochs(batches)
    updates = args.max_steps if args.max_steps > 0 else round(epochs * batches / args.gradient_accumulation_steps)
    return Effort(growth * len(corpus), epochs, updates)


class Speeds:
    """Of the student on this machine, in seconds, from timing a few batches."""

    def __init__(self, run: Run) -> None:
        self._run = run
        inputs = run.inputs
        assert run.student is not None
        self._model = take_turn(run.student.model, run.args.device)

        self.parameters = self._model.num_parameters()
        self.weight_bytes = sum(weight.numel() * weight.element_size() for weight in self._model.parameters())
        self.gpu = Gpu.of(run.args.device) or COLAB_T4
        self.workload = Workload.of(inputs.corpus, run.args, run.lora)
        self.fit = fit_on(self.gpu, self.workload, run.args)
        self.training_a_pair = self._time_a_pair()
        self.scoring = {split: sum(map(self._time_scoring, inputs.of_split(split).values())) for split in SPLITS}
        self.translating_a_sentence = self.scoring["dev"] / sum(
            len(one.sources) for one in inputs.of_split("dev").values()
        )

    def training(self, effort: Effort) -> float:
        steps_apart = self._run.args.eval_steps or 0
        evaluations = math.ceil(effort.updates / steps_apart if steps_apart >= 1 else effort.epochs)
        seconds = effort.epochs * effort.pairs * self.training_a_pair
        return seconds + evaluations * self.scoring["dev"]

    def _time_a_pair(self) -> float:
        """Over all the processes."""
        args, corpus = self._run.args, self._run.inputs.corpus
        fit = self.fit if Gpu.of(args.device) else None
        precision = fit.precision if fit else precision_for(self._model.config, args, None)
        model = take_turn(copy.deepcopy(self._model.cpu()), args.device)
        model = with_adapters(model, self._run.lora) if self._run.lora else model
        if fit.checkpointing if fit else args.activation_checkpointing:
            model.activation_checkpointing_enable()
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.0, fused=True)

        def step(rows: list[int]) -> None:
            parts = min(self.workload.batch_tokens // fit.tokens_at_once, len(rows)) if fit else 1
            for part in np.array_split(rows, parts):
                with torch.autocast(args.device.type, precision, enabled=precision != torch.float32):
                    loss = summed_cross_entropy(model, corpus, part)
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()

        batches = _batches(args, corpus, args.max_tokens)
        first, *timed = itertools.islice(itertools.cycle(batches), 1 + _TIMED_STEPS)
        model.train()
        step(first)  # it makes the optimiser's state
        seconds = sum(self._seconds(partial(step, rows)) for rows in timed)
        return seconds / _TIMED_STEPS * len(batches) / len(corpus)

    def _time_scoring(self, eval_set: EvalSet) -> float:
        """This also tries the metric."""
        sample = eval_set.sample(_TIMED_SENTENCES, seed=0)
        seconds = self._seconds(lambda: self._run.scorer.evaluate(self._model, {"sample": sample}))
        return seconds * len(eval_set.sources) / len(sample.sources)

    def _seconds(self, work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        if self._run.args.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started


def make_plan(run: Run, speeds: Speeds, work: Sequence[PlannedWork]) -> Plan:
    inputs = run.inputs
    texts = [f"train {part.name}: {len(part.rows):,} pairs" for part in inputs.corpus.parts if not part.stands_in]
    for one in run.replay:
        role = "glossary" if one.origin == PairOrigin.GLOSSARY else "replay"
        texts.append(f"{role} {one.name}: {len(one.text):,} lines, {one.share:.0%} of the training")
    texts += [f"{split} {name}: {len(one.sources):,} sentences" for (split, name), one in inputs.sets.items()]
    if inputs.unlabelled:
        texts.append(f"monolingual: {len(inputs.unlabelled):,} sentences")

    steps = list(work)
    sources = sum(len(one.text) for one in run.replay if one.needs_translating)
    first_training = next((place for place, one in enumerate(steps) if one.updates), None)
    if sources and first_training is not None:
        translating = PlannedWork("translate the sources to replay", sources * speeds.translating_a_sentence)
        steps.insert(first_training, translating)

    disk = speeds.weight_bytes * sum(one.students for one in steps) + max([0, *(one.scratch_bytes for one in steps)])
    teachers = {one.name: one.teacher for one in steps if one.teacher is not None}
    peak = max(peaks_on(speeds.gpu, speeds.workload, speeds.fit, run.scorer.num_beams, teachers).values())
    notes = [
        "A stage that stops early, or whose teacher is skipped, takes less.",
        f"On {speeds.gpu.name} it would train in {speeds.fit}, and need about {peak / GIB:.1f} of the "
        f"{speeds.gpu.total_bytes / GIB:.1f} GiB.",
    ]
    if peak > speeds.gpu.total_bytes:
        notes.append("That does not fit. Try --lora-rank 8, or a teacher's dtype=bfloat16.")
    return Plan(texts, steps, int(disk), peak, notes + [one.note for one in steps if one.note])


def _batches(args: KATrainingArguments, corpus: Corpus, budget: int | None) -> Batches:
    return Batches(
        corpus.sources.lengths,
        corpus.labels.lengths,
        corpus.groups_of_rows(),
        budget=budget,
        size=args.per_device_train_batch_size,
        temperature=args.sampling_temperature,
        world=args.world_size,
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
