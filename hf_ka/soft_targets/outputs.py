"""A frozen model's distributions at the student's tokens, computed when they are asked for."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.ragged import pad_batch
from hf_ka.errors import TeacherError
from hf_ka.losses.heads import BucketHead, Head, Logits, Reader
from hf_ka.losses.targets import Bucketed, Dense, Target
from hf_ka.losses.variants import Inverse
from hf_ka.models.codec import IGNORE
from hf_ka.models.memory import in_parts_that_fit, input_device
from hf_ka.models.modules import WrappedModule
from hf_ka.models.states import final_states, frozen, output_head
from hf_ka.soft_targets.alignment import Alignment
from hf_ka.teachers.loaded import LoadedTeacher


class SoftTargets(Protocol):
    """Where a batch's distributions come from: a live model, or its store."""

    def target(self, rows: np.ndarray, inverse: bool = False) -> Target:
        """The distribution at each of the student's tokens in `rows`. `inverse` asks for KL(student || target)."""

    def covered(self, rows: np.ndarray) -> Tensor:
        """For each of those tokens, whether the model can speak to it."""


@dataclass
class ModelOutputs:
    """A store that has been filled sets `model` to None, and `reader` too if it needs none, to free their memory."""

    name: str
    model: PreTrainedModel | None
    alignment: Alignment
    device: torch.device
    columns: int  # the rows of the model's output layer
    width: int  # of its hidden states
    reader: Reader | None  # turns hidden states into log-probabilities over the student's rows, or over buckets
    student_buckets: Tensor | None = None  # the bucket of each of the student's rows, across vocabularies
    shuffled: bool = False

    @property
    def corpus(self) -> Corpus:
        return self.alignment.corpus

    @property
    def anchors(self) -> list[bytes]:
        """The text that each bucket stands for. Empty where the two models share their pieces."""
        return self.alignment.foreign.buckets.anchors if self.alignment.foreign else []

    def target(self, rows: np.ndarray, inverse: bool = False) -> Target:
        states = self.states(rows)
        self.check_finite(states)
        return self.for_student(self.dense(rows, states), inverse)

    def covered(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.alignment.covered(rows)).to(self.device)

    def gold(self, rows: np.ndarray) -> Tensor:
        """The gold tokens, as columns of this model's distributions."""
        labels = torch.from_numpy(self.corpus.labels.flat(rows)).to(self.device)
        return labels if self.student_buckets is None else self.student_buckets[labels]

    def states(self, rows: np.ndarray) -> Tensor:
        """The model's final state for each of the student's tokens in `rows`; zeros where it has none."""
        lengths = self.corpus.labels.lengths[rows]
        usable = self.alignment.usable[rows]

        states = torch.zeros(int(lengths.sum()), self.width, device=self.device)
        if usable.any():
            states[torch.from_numpy(np.repeat(usable, lengths))] = self._states_of_usable(rows[usable]).float()
        return states

    def _states_of_usable(self, rows: np.ndarray) -> Tensor:
        parts = in_parts_that_fit(lambda part: self._run_model(np.array(part)), [rows.tolist()])
        picked = torch.cat([states for _, states in parts])

        if self.shuffled:
            picked = picked[torch.from_numpy(np.random.default_rng(rows).permutation(len(picked)))]
        return picked

    def _run_model(self, rows: np.ndarray) -> Tensor:
        assert self.model is not None
        batch = pad_batch(self.alignment.sources, self.alignment.labels, rows, self.model.config)
        is_token = batch.pop("labels") != IGNORE
        with frozen(self.model):
            device = input_device(self.model)
            inputs = {name: ids.to(device) for name, ids in batch.items()}
            hidden = _hidden_states(self.model, inputs).to(self.device)

        if self.alignment.foreign is None:
            return hidden[is_token]
        sentences = np.repeat(np.arange(len(rows)), self.corpus.labels.lengths[rows])
        positions = self.alignment.foreign.positions.flat(rows).clip(0)
        return hidden[torch.from_numpy(sentences), torch.from_numpy(positions)]

    def dense(self, rows: np.ndarray, states: Tensor) -> Dense:
        """The whole distributions that `states` stand for."""
        assert self.reader is not None
        if self.alignment.foreign is None:
            return Dense(self.reader, states)
        contexts = torch.from_numpy(self.alignment.foreign.contexts.flat(rows)).to(states.device)
        return Dense(self.reader, states, contexts)

    def for_student(self, target: Target, inverse: bool) -> Target:
        """`target` in the form in which the loss can compare the student with it."""
        if inverse:
            assert isinstance(target, Dense)
            target = Inverse(target)
        if self.student_buckets is None:
            return target
        return Bucketed(target, self.student_buckets, len(self.anchors))

    def check_finite(self, outputs: Tensor) -> None:
        if not torch.isfinite(outputs.sum()):
            raise TeacherError(f"{self.name} returns NaN or inf. Check its weights, and avoid fp16 with T5 models.")


def student_outputs(student: PreTrainedModel, corpus: Corpus, device: torch.device) -> ModelOutputs:
    """The student's own, which the store term holds it to."""
    head = _frozen_head(student, device)
    return ModelOutputs("The student", student, Alignment.of_student(corpus), device, head.columns, head.width, head)


def teacher_outputs(teacher: LoadedTeacher, alignment: Alignment, device: torch.device) -> ModelOutputs:
    assert teacher.distributions is not None
    model = teacher.distributions.model
    head = _frozen_head(model, device)

    reader: Reader = head
    student_buckets = None
    if alignment.foreign is not None:
        tables = [torch.from_numpy(table).to(device) for table in alignment.foreign.tables()]
        teacher_buckets, offsets, pieces, piece_buckets, student_buckets = tables
        reader = BucketHead(head, teacher_buckets, len(alignment.foreign.buckets), offsets, pieces, piece_buckets)
    elif alignment.row_map is not None and (
        alignment.lacks_characters or not _is_identity(alignment.row_map, head.columns)
    ):
        reader = head.reordered(torch.from_numpy(alignment.row_map))

    name = f"The teacher {teacher.name}"
    shuffled = teacher.spec.shuffle
    return ModelOutputs(name, model, alignment, device, head.columns, head.width, reader, student_buckets, shuffled)


def _is_identity(row_map: np.ndarray, columns: int) -> bool:
    in_place = (row_map < 0) | (row_map == np.arange(len(row_map)))
    return columns == len(row_map) and bool(in_place.all())


def _hidden_states(model: PreTrainedModel, inputs: dict[str, Tensor]) -> Tensor:
    if isinstance(model, WrappedModule):  # it has no output layer that we know of, so its logits stand in
        return model(**inputs).clamp(min=-1e4)
    return final_states(model, model, **inputs)


def _frozen_head(model: PreTrainedModel, device: torch.device) -> Head | Logits:
    """A copy of the output layer, which training cannot change."""
    if isinstance(model, WrappedModule):
        return Logits(model.columns)
    head = output_head(model)
    bias = None if head.bias is None else head.bias.detach().to(device, copy=True)
    return Head(head.weight.detach().to(device, copy=True), bias)
