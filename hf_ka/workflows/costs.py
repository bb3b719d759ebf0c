"""What each stage would cost on this machine, from timing a few batches of the student."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_ka.distillation.penalties import summed_cross_entropy
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.soft_targets.store import COMPACT_BYTES
from hf_ka.stages.back_translation import BackTranslation, adaptation_arguments
from hf_ka.stages.candidates.blended import TRAINED_SHARES
from hf_ka.stages.context import RunContext
from hf_ka.stages.effort import Effort, batches_of, effort_of, made_up_sources
from hf_ka.stages.recipes import at_its_costliest, for_new_text
from hf_ka.stages.reverse_model import reverse_arguments
from hf_ka.teachers.backends.protocol import Abilities
from hf_ka.trainers.arguments import KATrainingArguments

_TIMED_STEPS = 4
_TIMED_SENTENCES = 128
_FORWARD_SHARE = 1 / 3  # of a training step
_CHECKPOINT_SIZE = 3  # times the weights: AdamW keeps two more numbers for each
_CHECKPOINTS_AT_ONCE = 3  # the best, the latest, and the one being written


@dataclass(frozen=True)
class PendingStage:
    name: str
    teacher: Abilities | None = None
    back_translation: BackTranslation | None = None


@dataclass(frozen=True)
class PlannedStep:
    name: str
    updates: int
    seconds: float


class Costs:
    """In seconds. A teacher is priced by its size, and a reverse model like the student."""

    def __init__(
        self,
        context: RunContext,
        model: PreTrainedModel,
        args: KATrainingArguments,
        replay_share: float,
        unlabelled: int,
    ) -> None:
        self._context = context
        self._model = model
        self._args = args
        self._corpus = context.inputs.corpus
        self._replay_share = replay_share
        self._unlabelled = unlabelled

        self._a_pair = self._time_a_pair()
        self._decoding = {
            split: sum(map(self._time_scoring, sets.values())) for split, sets in context.inputs.sets.items()
        }
        self.scoring = sum(self._decoding.values())
        self.a_sentence = self._decoding["dev"] / sum(len(dev.sources) for dev in context.inputs.dev.values())

    def of_stage(self, stage: PendingStage) -> list[PlannedStep]:
        if stage.teacher is not None:
            return [self._of_teacher(stage.name, stage.teacher)]
        if stage.back_translation is not None:
            return self._of_back_translation(stage.name, stage.back_translation)
        effort = effort_of(self._args, self._corpus, replay_share=self._replay_share)
        return [PlannedStep(stage.name, effort.updates, self._training(effort) + self._judging())]

    def disk(self, stages: Sequence[PendingStage]) -> int:
        """At its peak: every student, model/, and the last stage's checkpoints and two stores."""
        weights = sum(weight.numel() * weight.element_size() for weight in self._model.parameters())
        students = len(stages) + (0 if self._context.run.history.stages else 2)
        checkpoints = _CHECKPOINTS_AT_ONCE if stages else 0

        pairs = [self._teaching(stage.teacher)[1].pairs for stage in stages if stage.teacher]
        stores = 2 * COMPACT_BYTES * self._corpus.labels.lengths.mean() * max(pairs, default=0)
        if pairs and self._args.control:
            checkpoints += 1
        return int(weights * (students + checkpoints * _CHECKPOINT_SIZE) + stores)

    def _teaching(self, teacher: Abilities) -> tuple[int, Effort]:
        """The sources that are made up for it, and the training on them."""
        args = at_its_costliest(self._args, teacher, self._model.num_parameters(), self._corpus, self._unlabelled)
        made_up = made_up_sources(args, self._corpus, self._unlabelled) if teacher.translates_any_text else 0
        return made_up, effort_of(args, self._corpus, made_up, self._replay_share)

    def _of_teacher(self, name: str, teacher: Abilities) -> PlannedStep:
        args = self._args
        size = teacher.parameters / self._model.num_parameters()
        made_up, effort = self._teaching(teacher)

        translating = (made_up + args.screen_size) * size * self.a_sentence
        if not teacher.parameters or args.transfer in ("sequence", "both"):
            translating += len(self._corpus) * (1 + size) * self.a_sentence
        reading = (1 + size) * effort.pairs * self._a_pair * _FORWARD_SHARE

        seconds = translating + reading + self._training(effort) + self._judging()
        if args.control:
            seconds += self._training(effort) + self._decoding["test"]
        return PlannedStep(name, effort.updates, seconds)

    def _of_back_translation(self, name: str, given: BackTranslation) -> list[PlannedStep]:
        made = len(given.targets)
        args = for_new_text(self._args, self._corpus, made, memorised=0.0)

        steps = []
        if given.reverse_model is None:
            effort = effort_of(reverse_arguments(args), self._corpus)
            steps.append(PlannedStep("train a reverse model, if none is found", effort.updates, self._training(effort)))
        steps.append(PlannedStep("back-translate", 0, made * self.a_sentence))

        args, repeats = adaptation_arguments(args, len(self._corpus), made)
        effort = effort_of(args, self._corpus, made + (repeats - 1) * len(self._corpus), self._replay_share)
        return [*steps, PlannedStep(name, effort.updates, self._training(effort) + self._judging())]

    def _training(self, effort: Effort) -> float:
        steps_apart = self._args.eval_steps or 0
        evaluations = math.ceil(effort.updates / steps_apart if steps_apart >= 1 else effort.epochs)
        return effort.epochs * effort.pairs * self._a_pair + evaluations * self._decoding["dev"]

    def _judging(self) -> float:
        blends = len(TRAINED_SHARES) if self._args.guard else 0
        return blends * self._decoding["dev"] + (1 + blends) * self._decoding["keep"] + self._decoding["test"]

    def _time_a_pair(self) -> float:
        """In training, over all the processes."""
        optimizer = torch.optim.AdamW(self._model.parameters(), lr=0.0, fused=True)

        def step(rows: list[int]) -> None:
            with torch.autocast(self._args.device.type, torch.bfloat16, enabled=self._args.bf16 or self._args.fp16):
                loss = summed_cross_entropy(self._model, self._corpus, np.array(rows))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

        batches = batches_of(self._args, self._corpus, self._args.max_tokens)
        first, *timed = itertools.islice(itertools.cycle(batches), 1 + _TIMED_STEPS)
        self._model.train()
        step(first)  # it makes the optimiser's state
        seconds = sum(self._seconds(partial(step, rows)) for rows in timed)
        self._model.eval()
        return seconds / _TIMED_STEPS * len(batches) / len(self._corpus)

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
