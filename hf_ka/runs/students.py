"""The students that a run has kept."""

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.files import remove
from hf_ka.history.stage import Stage
from hf_ka.models.loading import load_model, model_and_tokenizer, save_model
from hf_ka.runs.folder import RunFolder


class Students:
    """Each is read from the run folder, so a refused stage leaves no trace, and a resumed run takes the same path."""

    def __init__(self, run: RunFolder, device: torch.device, trust_remote_code: bool) -> None:
        self.device = device
        self.trust_remote_code = trust_remote_code
        self._run = run
        self._unchanged: dict[int, PreTrainedModel] = {}  # at most one, by its stage
        self._respelled: int | None = None  # the stage whose student has been given characters
        self.added_characters = ""

    def respell_best(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, characters: str) -> None:
        """Trainings start from this model in the best student's place. It ships only if one of them is kept."""
        ranks.on_first(lambda: remove(self._run.respelled))
        ranks.on_first(lambda: save_model(model, tokenizer, self._run.respelled))
        self._respelled = self._run.history.best.index
        self._unchanged = {}
        self.added_characters = characters

    def starts_respelled(self) -> bool:
        return self._respelled == self._run.history.best.index

    def as_stored(self, stage: Stage) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
        self._check(stage)
        model, tokenizer = model_and_tokenizer(self._run.student(stage), None, self.trust_remote_code)
        return model.to(self.device), tokenizer

    def after(self, stage: Stage) -> PreTrainedModel:
        """The model that training goes on from."""
        self._check(stage)
        folder = self._run.respelled if stage.index == self._respelled else self._run.student(stage)
        return load_model(folder, trust_remote_code=self.trust_remote_code).to(self.device)

    def _check(self, stage: Stage) -> None:
        if not self._run.has_student(stage):
            raise HfKaError(
                f"{self._run.student(stage)} has been deleted or damaged, and this run needs it. "
                f"Put it back, or start a new run from {self._run.model}."
            )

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
