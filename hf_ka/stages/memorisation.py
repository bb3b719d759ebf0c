"""How far a model knows the training pairs by heart."""

from itertools import pairwise
from typing import cast

import numpy as np
from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.batching import cut_by_budget
from hf_ka.corpus.corpus import Corpus
from hf_ka.distillation.penalties import summed_cross_entropy
from hf_ka.history.records import ModelRecord
from hf_ka.models.states import frozen
from hf_ka.stages.context import RunContext
from hf_ka.stages.inputs import Inputs
from hf_ka.stages.weighing import dev_sample

_SENTENCES = 128  # of each training set
_BATCH_TOKENS = 1024


def memorisation(model: PreTrainedModel, inputs: Inputs) -> float:
    """The share by which its loss is lower on the training pairs than on dev: 0 for text that is new to it."""
    dev = dev_sample(inputs, inputs.corpus.pairs)
    if inputs.corpus.stands_in or dev is None:
        return 0.0
    on_train = _loss(model, inputs.corpus.sample(_SENTENCES, seed=0))
    on_dev = _loss(model, dev)
    return round(1 - on_train / on_dev, 2) if on_train < on_dev else 0.0


def memorised_as_it_came(context: RunContext) -> float:
    """Of the model that the run began with. Fine-tuning would hide that its knowledge comes from elsewhere."""
    history = context.run.history
    for stage in history.stages:
        if "memorised" in stage.settings:
            return stage.settings["memorised"]

    first = history.stages[0]
    fine_tuned_from_the_hub = any(cast(ModelRecord, run["student"]).get("revision") for run in history.lineage)
    if fine_tuned_from_the_hub or not context.run.has_student(first):
        return 0.0
    return ranks.on_first(lambda: memorisation(context.students.as_stored(first)[0], context.inputs))


def _loss(model: PreTrainedModel, corpus: Corpus) -> float:
    """The cross-entropy a token."""
    lengths = corpus.labels.lengths
    order = np.argsort(lengths, kind="stable")
    with frozen(model):
        batches = pairwise(cut_by_budget(lengths[order], _BATCH_TOKENS))
        total = sum(float(summed_cross_entropy(model, corpus, order[start:stop])) for start, stop in batches)
    return total / int(lengths.sum())
