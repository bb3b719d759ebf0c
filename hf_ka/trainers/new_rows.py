"""Give the embedding rows of new pieces and characters a learning rate of their own.

They have everything to learn and nothing to forget. At the rate that suits the other weights they would hardly move,
least of all in T5, whose embeddings are far larger than its other weights.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from transformers import PreTrainedModel, TrainerCallback, TrainerState

from hf_ka import ranks
from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.ragged import Ragged
from hf_ka.models.converted import vocabularies
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.relative_rates import root_mean_square

_MOST_RATE = 0.1  # as a share of the table's size


class NewRows(NamedTuple):
    """Of one embedding table or output layer."""

    is_new: Tensor  # for each row
    size: float  # the root mean square of the table's weights


def new_rows_of(model: PreTrainedModel, corpus: Corpus, pieces: Sequence[Collection[str]]) -> dict[str, NewRows]:
    """By the name of each table's parameter. `pieces` are the new ones of the sources, and those of the targets.

    A piece counts only on a side where the corpus has it. Elsewhere its row could learn nothing but to hide.
    """
    source_ids, target_ids = vocabularies(corpus.parts[0].codec.tokenizer)
    sources = _used_rows(pieces[0], source_ids, corpus.sources)
    targets = _used_rows(pieces[1], target_ids, corpus.labels)
    tables = [
        (model.get_encoder().get_input_embeddings().weight, sources),
        (model.get_decoder().get_input_embeddings().weight, targets),
        (model.get_output_embeddings().weight, targets),
    ]

    found = {}
    for name, weight in model.named_parameters():
        rows = [row for table, own_rows in tables if table is weight for row in own_rows]
        if rows:
            is_new = torch.isin(torch.arange(len(weight)), torch.tensor(rows))
            found[name] = NewRows(is_new, root_mean_square(weight))
    return found


def _used_rows(pieces: Collection[str], ids: Mapping[str, int], text: Ragged) -> list[int]:
    rows = np.array([ids[piece] for piece in pieces if piece in ids], dtype=int)
    return list(rows[np.isin(rows, text.values, kind="table")])


class FasterNewRows(TrainerCallback):
    """An optimiser has one rate for a whole tensor, so this stretches the step that it has taken on the new rows."""

    def __init__(self, tables: Mapping[str, NewRows], trained_model: Callable[[], PreTrainedModel]) -> None:
        self._tables = tables
        self._trained_model = trained_model
        self._before: list[Tensor] = []

    def on_pre_optimizer_step(self, *_: object, **__: object) -> None:
        self._before = [weight[is_new] for weight, is_new, _ in self._own_parts()]

    def on_optimizer_step(self, args: KATrainingArguments, state: TrainerState, *_: object, **__: object) -> None:
        if not args.learning_rate:
            return
        # Like Adafactor's, it falls with the root of the updates, so that noise cannot carry a row far.
        wanted_share = min(state.max_steps**-0.5, _MOST_RATE)
        for (weight, is_new, size), before in zip(self._own_parts(), self._before, strict=True):
            present_share = args.learning_rate if args.relative_rates else args.learning_rate / size
            weight[is_new] = before + max(wanted_share / present_share, 1.0) * (weight[is_new] - before)

    def _own_parts(self) -> Iterator[tuple[Tensor, Tensor, float]]:
        """Under FSDP each process has a slice of every table."""
        for name, (is_new, size) in self._tables.items():
            weight = self._trained_model().get_parameter(name).detach()
            if isinstance(weight, DTensor):
                yield weight.to_local(), is_new.chunk(ranks.world())[ranks.rank()], size
            else:
                yield weight, is_new, size
