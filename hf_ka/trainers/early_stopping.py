"""Evaluate once an epoch, keep the best checkpoint, and stop when dev no longer rises.

All of it is read off the Trainer's log, so a resumed stage decides as an uninterrupted one does.
"""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence, Sized
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tqdm import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_ka.evaluation.scoring import Evaluation
from hf_ka.files import remove, write_json
from hf_ka.history.records import LogEntry
from hf_ka.history.scores import Scores
from hf_ka.progress import progress
from hf_ka.trainers.checkpoints import SavedState, checkpoints_in, read_seal, read_state, step_of

# Orders evaluations, given the score on each set. The highest is the best.
Merit: TypeAlias = Callable[[Mapping[str, float]], tuple[float, ...]]


class ResumePoint(NamedTuple):
    checkpoint: Path
    state: SavedState
    finished: bool  # the training ended there


class _Best(NamedTuple):
    step: int | None  # None before the first evaluation
    evaluations_since: int


class EarlyStopping(TrainerCallback):
    """The trainer sets `latest` at each evaluation, and it is saved with that step's checkpoint."""

    def __init__(self, folder: Path, merit: Merit, patience: int, title: str) -> None:
        self.latest: Evaluation | None = None

        self._folder = folder
        self._merit = merit
        self._patience = patience
        self._title = title
        self._steps_between_evaluations = 1
        self._just_saved: int | None = None
        self._bar: tqdm | None = None

    def best(self, log: Sequence[LogEntry]) -> tuple[Path, Evaluation] | None:
        """The best checkpoint and its evaluation; None if there was no evaluation."""
        step = self._best_in(log).step
        if step is None:
            return None
        checkpoint = self._checkpoint(step)
        saved = json.loads((checkpoint / "dev.json").read_text("utf-8"))
        return checkpoint, Evaluation(Scores.from_dict(saved["scores"]), saved["hypotheses"])

    def resume_point(self) -> ResumePoint | None:
        """The newest whole checkpoint whose best is whole too. Newer ones are removed."""
        for checkpoint in checkpoints_in(self._folder):
            point = self._point_at(checkpoint)
            if point is not None:
                return point
            remove(checkpoint)
        return None

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _checkpoint(self, step: int) -> Path:
        return self._folder / f"checkpoint-{step}"

    def _best_in(self, log: Sequence[LogEntry]) -> _Best:
        evaluations = [entry for entry in log if "eval_score" in entry]
        if not evaluations:
            return _Best(None, 0)
        merits = [self._merit(_scores_by_set(entry)) for entry in evaluations]
        place = merits.index(max(merits))
        return _Best(int(evaluations[place]["step"]), len(evaluations) - 1 - place)

    def _point_at(self, checkpoint: Path) -> ResumePoint | None:
        if read_seal(checkpoint) is None:
            return None
        state = read_state(checkpoint)
        best = self._best_in(state["log_history"])

        if best.step is not None and best.step != step_of(checkpoint) and not read_seal(self._checkpoint(best.step)):
            return None
        finished = best.evaluations_since >= self._patience or state["global_step"] >= state["max_steps"]
        return ResumePoint(checkpoint, state, finished)

    def on_train_begin(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        train_dataloader: Sized,
        **_: object,
    ) -> None:
        steps_an_epoch = math.ceil(len(train_dataloader) / args.gradient_accumulation_steps)
        self._steps_between_evaluations = state.eval_steps if args.eval_steps else steps_an_epoch
        if not args.disable_tqdm:
            self._bar = progress(desc=self._title, total=state.max_steps, unit="step")
            self._bar.update(state.global_step)

    def on_step_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        # Only now is the checkpoint of the last step sealed, so that older ones can go.
        if self._just_saved is not None and args.should_save:
            needed = (self._just_saved, self._best_in(state.log_history).step)
            for checkpoint in checkpoints_in(self._folder):
                if step_of(checkpoint) not in needed:
                    remove(checkpoint)
        self._just_saved = None

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if state.global_step % self._steps_between_evaluations == 0 or state.global_step >= state.max_steps:
            control.should_evaluate = True
            control.should_save = True
        if self._bar is not None:
            self._bar.update()

    def on_evaluate(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, metrics: LogEntry, **_: object
    ) -> None:
        if self._best_in(state.log_history).evaluations_since >= self._patience:
            control.should_training_stop = True
        if self._bar is not None:
            self._bar.set_postfix(dev=f"{metrics['eval_score']:.2f}")

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self._just_saved = state.global_step
        if self.latest is not None and args.should_save:
            evaluation = {"scores": self.latest.scores, "hypotheses": self.latest.hypotheses}
            write_json(self._checkpoint(state.global_step) / "dev.json", evaluation)
        self.latest = None


def _scores_by_set(entry: LogEntry) -> dict[str, float]:
    """From keys such as eval_en-de_score."""
    scores = {}
    for key, value in entry.items():
        match = re.fullmatch(r"eval_(.+)_score", key)
        if match:
            scores[match[1]] = value
    return scores
