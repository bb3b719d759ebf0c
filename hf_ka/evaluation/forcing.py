"""Teacher forcing: what a model predicts at each token of a translation that it is given."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from hf_ka.corpus.ragged import Ragged, pad_batch
from hf_ka.models.codec import IGNORE
from hf_ka.models.decoding import length_batches
from hf_ka.models.memory import input_device
from hf_ka.models.states import frozen

FORCED_TOKENS = 1024  # each has logits over the whole vocabulary


class Forced(NamedTuple):
    """For each token of some pairs."""

    rows: np.ndarray  # its pair
    logits: Tensor
    gold: Tensor


def forced(model: PreTrainedModel, sources: Ragged, labels: Ragged) -> Iterator[Forced]:
    for rows in length_batches(np.maximum(sources.lengths, labels.lengths).tolist(), FORCED_TOKENS):
        padded = pad_batch(sources, labels, np.array(rows), model.config)
        device = input_device(model)
        batch = {name: ids.to(device) for name, ids in padded.items()}
        gold = batch.pop("labels")
        with frozen(model):
            logits = model(**batch, use_cache=False).logits[gold != IGNORE].float()
        yield Forced(np.repeat(rows, labels.lengths[rows]), logits, gold[gold != IGNORE])


def mean_loss(model: PreTrainedModel, sources: Ragged, labels: Ragged) -> float:
    """The cross-entropy a token."""
    total = sum(float(cross_entropy(one.logits, one.gold, reduction="sum")) for one in forced(model, sources, labels))
    return total / len(labels.values)
