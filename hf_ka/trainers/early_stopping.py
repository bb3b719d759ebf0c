"""Evaluate once an epoch, keep the best checkpoint, and stop when dev no longer rises.

All of it is read off the Trainer's log, so a resumed stage decides as an uninterrupted one does.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from hf_ka.files import remove, write_json
from hf_ka.history.scores import Scores
from hf_ka.progress import progress
from hf_ka.trainers.checkpoints import checkpoints_in, read_seal, step_of
from hf_ka.trainers.scoring import Evaluation

Log = Sequence[dict[str, Any]]


class EarlyStopping(TrainerCallback):
    """`merit` orders evaluations, given each pair's score."""

    def __init__(self, folder: Path, merit: Callable[[dict[str, float]], Any], patience: int, title: str) -> None:
        self._folder, self._merit, self._patience, self._title = folder, merit, patience, title
        self.latest: Evaluation | None = None
        self._saved: int | None = None
        self._bar: Any = None

    def _best_and_after(self, log: Log) -> tuple[int | None, int]:
        entries = [entry for entry in log if "eval_score" in entry]
        if not entries:
            return None, 0
        merits = [self._merit(_by_pair(entry)) for entry in entries]
        place = merits.index(max(merits))
        return entries[place]["step"], len(entries) - 1 - place

    def best(self, log: Log) -> tuple[Path, Evaluation] | None:
        if (step := self._best_and_after(log)[0]) is None:
            return None
        folder = self._folder / f"checkpoint-{step}"
        saved = json.loads((folder / "dev.json").read_text("utf-8"))
        return folder, Evaluation(Scores.from_dict(saved["scores"]), saved["hypotheses"])

    def resume_point(self) -> tuple[Path, dict[str, Any], bool] | None:
        """The newest whole checkpoint whose best is whole too, its state, and whether training ended there."""
        for folder in checkpoints_in(self._folder):
            if read_seal(folder) is not None:
                state = json.loads((folder / "trainer_state.json").read_text("utf-8"))
                best, after = self._best_and_after(state["log_history"])
                if best in (None, step_of(folder)) or read_seal(self._folder / f"checkpoint-{best}") is not None:
                    return folder, state, after >= self._patience or state["global_step"] >= state["max_steps"]
            remove(folder)
        return None

    def on_train_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any = None, **_: Any) -> None:
        epoch = math.ceil(len(train_dataloader) / args.gradient_accumulation_steps)
        self._every = state.eval_steps if args.eval_steps else epoch
        if not args.disable_tqdm:
            self._bar = progress(desc=self._title, total=state.max_steps, unit="step")
            self._bar.update(state.global_step)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Only now is the checkpoint of the last step sealed.
        if self._saved is not None and args.should_save:
            keep = (self._saved, self._best_and_after(state.log_history)[0])
            for folder in checkpoints_in(self._folder):
                if step_of(folder) not in keep:
                    remove(folder)
        self._saved = None

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % self._every == 0 or state.global_step >= state.max_steps:
            control.should_evaluate = control.should_save = True
        if self._bar is not None:
            self._bar.update()

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **_: Any) -> None:
        control.should_training_stop |= self._best_and_after(state.log_history)[1] >= self._patience
        if self._bar is not None:
            self._bar.set_postfix(dev=f"{metrics['eval_score']:.2f}")

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._saved = state.global_step
        if self.latest is not None and args.should_save:
            write_json(self._folder / f"checkpoint-{state.global_step}" / "dev.json", asdict(self.latest))
        self.latest = None

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _by_pair(entry: dict[str, Any]) -> dict[str, float]:
    return {key[5:-6]: value for key, value in entry.items() if re.fullmatch(r"eval_.+_score", key)}
