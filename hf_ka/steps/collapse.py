"""Measure, for the guard, whether a model has collapsed on made-up sources that it was not trained on."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.corpus import Corpus
from hf_ka.evaluation.forcing import forced
from hf_ka.models import decoding
from hf_ka.models.memory import take_turn
from hf_ka.pairs.filters import loops
from hf_ka.steps.guard import Case
from hf_ka.steps.rehearsal import LONGEST_OUTPUT, Rehearsal

_HARDLY_ANY = 0.15


class CollapseCheck:
    """Sets a stage's candidates beside its student."""

    def __init__(self, rehearsal: Rehearsal, student: PreTrainedModel) -> None:
        self._checks = rehearsal.checks  # all processes share the making of them
        self._other_pairs = self._checks.get(rehearsal.title_of_others)
        self._device = rehearsal.run.args.device
        self._student = student
        self._students_agreement = self._agreement_of(student)

    def with_agreement(self, case: Case, model: PreTrainedModel) -> Case:
        own = self._agreement_of(model)
        return replace(case, agreement={pair: (self._students_agreement[pair], own[pair]) for pair in own})

    def with_loops(self, case: Case, model: PreTrainedModel) -> Case:
        """The student is decoded only if its own loops could excuse the model's."""
        own = self._loops_added_by(model)
        case = replace(case, added_loops=(0.0, own))
        return replace(case, added_loops=(self._students_loops, own)) if case.has_begun_to_loop else case

    def _agreement_of(self, model: PreTrainedModel) -> dict[str, float]:
        """The share of the old model's tokens that `model` would write too."""
        return ranks.on_first(lambda: {title: _predicted(model, corpus) for title, corpus in self._checks.items()})

    def _loops_added_by(self, model: PreTrainedModel) -> float:
        """On what share of the other pairs' sources `model` loops, less the old model's share.

        Agreement cannot show this: there the model continues the old model's words, and here its own.
        """
        corpus = self._other_pairs
        if corpus is None:
            return 0.0
        take_turn(model, self._device)
        return ranks.on_first(lambda: _added_loops(model, corpus))

    @cached_property
    def _students_loops(self) -> float:
        return self._loops_added_by(self._student)


def _predicted(model: PreTrainedModel, corpus: Corpus) -> float:
    """The share of the corpus's target tokens that are the model's first choice in their place.

    A model that has gone over to another language still continues a sentence that is begun for it. So if it would
    begin hardly any as the corpus does, that share counts instead.
    """
    first_word = len(corpus.parts[0].codec.encode_targets([""])[0]) - 1  # after any language code
    right = begun = 0
    for rows, logits, gold in forced(model, corpus.sources, corpus.labels):
        is_right = (logits.argmax(dim=-1) == gold).cpu().numpy()
        right += int(is_right.sum())
        begun += int(is_right[np.unique(rows, return_index=True)[1] + first_word].sum())
    return begun / len(corpus) if begun < _HARDLY_ANY * len(corpus) else right / len(corpus.labels.values)


def _added_loops(model: PreTrainedModel, corpus: Corpus) -> float:
    added = 0
    for part in corpus.parts:
        for _, sources, old_outputs in corpus.texts(part):
            outputs = decoding.translate(model, part.codec, sources, max_length=LONGEST_OUTPUT).texts
            added += sum(map(loops, sources, outputs)) - sum(map(loops, sources, old_outputs))
    return added / len(corpus)
