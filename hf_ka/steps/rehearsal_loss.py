"""Each update adds one small batch of made-up pairs, with the loss KL(old model || student)."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_ka.corpus.batching import Batches, default_budget
from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.ragged import pad_batch
from hf_ka.losses.chunked import chunked_loss
from hf_ka.models.codec import IGNORE
from hf_ka.models.memory import making_room
from hf_ka.models.states import final_states, output_head
from hf_ka.steps.rehearsal import REHEARSED_SHARE, Rehearsal
from hf_ka.teachers.teacher import Teacher
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.fitting import Batch
from hf_ka.trainers.supervision import Resources, Supervision
from hf_ka.trainers.trainer import MODEL_INPUTS

_WEIGHT = 1.0  # of the mean KL, beside the mean loss on the training text
_RARE = 3  # occurrences in the training text, under which a piece's row is left as it is


class RehearsalLoss:
    """Within one training. The old model's distributions are stored once, so it need not stay on the device."""

    def __init__(
        self,
        rehearsal: Rehearsal,
        made_up: Corpus,
        training_corpus: Corpus,
        student: PreTrainedModel,
        args: KATrainingArguments,
        folder: Path,
    ) -> None:
        self._corpus = made_up
        self._config = student.config
        # Adam would push down, at its full rate, every word that the new text does not use.
        self.rare_rows = _rare_rows(training_corpus, student)

        old = Teacher(*rehearsal.old, name="the model as it was")
        self._supervision = Supervision(student, made_up, old, Resources(), _distilling(args, folder))
        with making_room(student):
            self._supervision.prepare()
            rehearsal.old.model.cpu()

        lengths = training_corpus.labels.lengths
        by_count = args.per_device_train_batch_size and args.per_device_train_batch_size * lengths.mean()
        budget = REHEARSED_SHARE * (by_count or args.max_tokens or default_budget(int(lengths.sum())))
        sides = made_up.sources.lengths, made_up.labels.lengths, np.zeros(len(made_up))
        self._batches = Batches(
            *sides, budget=round(budget), seed=args.seed, rank=args.process_index, world=args.world_size
        )
        self._epoch: list[list[int]] = []

    def batch(self, number: int) -> Batch:
        """The `number`th of the training. Its `share` is that of one token in the loss."""
        epoch, place = divmod(number, len(self._batches))
        if not self._epoch or epoch != self._batches.epoch:
            self._batches.epoch = epoch
            self._epoch = list(self._batches)
        rows = np.array(self._epoch[place])

        share = np.full(len(rows), _WEIGHT / self._corpus.labels.lengths[rows].sum())
        return {
            **pad_batch(self._corpus.sources, self._corpus.labels, rows, self._config),
            "rows": rows,
            "share": share,
        }

    def __call__(self, model: torch.nn.Module, bare: PreTrainedModel, batch: Batch) -> Tensor:
        """The weighted KL on a batch, or on a part of it. `model` is `bare` as DDP wraps it."""
        labels = torch.as_tensor(batch["labels"])
        is_token = labels != IGNORE
        model.eval()  # dropout would keep it from matching the old model
        hidden = final_states(model, bare, **{name: torch.as_tensor(batch[name]) for name in MODEL_INPUTS})[is_token]
        model.train()

        weights = replace(self._supervision.weights, gold=0.0)
        guidance = self._supervision.guidance(np.asarray(batch["rows"]))
        total, _ = chunked_loss(hidden, output_head(bare), labels[is_token], guidance, weights)
        return float(batch["share"][0]) * total

    def close(self) -> None:
        self._supervision.close()


def _distilling(args: KATrainingArguments, folder: Path) -> KATrainingArguments:
    plain = {"detector": None, "learn_from": None, "divergence": "kl", "negatives": "teacher", "k_a": 1.0}
    weights = {"teacher_weight": 1.0, "store_weight": 0.0, "label_smoothing_factor": 0.0}
    store = {"store": "compact", "store_dir": None, "output_dir": str(folder)}
    return changed(args, method="kd", transfer="token", **plain, **weights, **store)


def _rare_rows(corpus: Corpus, student: PreTrainedModel) -> Tensor:
    rows = output_head(student).columns
    counts = np.bincount(corpus.labels.values, minlength=rows)
    if student.get_input_embeddings().weight is student.get_output_embeddings().weight:
        counts += np.bincount(corpus.sources.values, minlength=rows)
    return torch.from_numpy(np.flatnonzero(counts < _RARE))
