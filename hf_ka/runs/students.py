"""The students that a run has kept."""

import torch
from transformers import PreTrainedModel

from hf_ka.errors import HfKaError
from hf_ka.evaluation.scoring import Evaluation
from hf_ka.history.stage import Stage
from hf_ka.models.loading import load_model
from hf_ka.runs.folder import RunFolder


class Students:
    """Each is read from the run folder, so a refused stage leaves no trace, and a resumed run takes the same path."""

    def __init__(self, run: RunFolder, device: torch.device, trust_remote_code: bool) -> None:
        self.device = device
        self.trust_remote_code = trust_remote_code
        self._run = run
        self._unchanged: dict[int, PreTrainedModel] = {}  # at most one, by its stage
        self._dev: dict[int, Evaluation] = {}  # likewise

    def remember_dev(self, stage: Stage, dev: Evaluation) -> None:
        self._dev = {stage.index: dev}

    def dev_after(self, stage: Stage) -> Evaluation | None:
        """Its translations of dev, if this process has made them."""
        return self._dev.get(stage.index)

    def after(self, stage: Stage) -> PreTrainedModel:
        if not self._run.has_student(stage):
            raise HfKaError(
                f"{self._run.student(stage)} has been deleted, and this run needs it. "
                f"Put it back, or start a new run from {self._run.model}."
            )
        return load_model(self._run.student(stage), trust_remote_code=self.trust_remote_code).to(self.device)

    def view_best(self) -> PreTrainedModel:
        """The best student, to be read and not changed. It stays in memory for the training that follows."""
        self._unchanged = {self._run.history.best.index: self.take_best()}
        return self._unchanged[self._run.history.best.index]

    def take_best(self) -> PreTrainedModel:
        """The best student, which the caller may change."""
        best = self._run.history.best
        student = self._unchanged.get(best.index)
        self._unchanged = {}
        return self.after(best) if student is None else student
