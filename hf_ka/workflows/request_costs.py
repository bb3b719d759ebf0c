"""How much each served teacher would be asked. No request is sent."""

from collections.abc import Iterator, Sequence

import torch
from datasets import Dataset

from hf_ka.corpus.corpus import Part
from hf_ka.stages.inputs import Inputs
from hf_ka.stages.recipes import at_its_costliest
from hf_ka.synthetic.spliced import splices_of
from hf_ka.teachers.backends.protocol import Abilities, RequestCost
from hf_ka.teachers.teacher import Teacher
from hf_ka.trainers.arguments import KATrainingArguments


def request_notes(
    teachers: Sequence[Teacher], inputs: Inputs, unlabelled: Dataset | None, args: KATrainingArguments
) -> list[str]:
    """A sentence for each teacher behind a server."""
    splices = at_its_costliest(args, Abilities(), 1, inputs.corpus, len(unlabelled or ())).splices

    notes = []
    for teacher in teachers:
        if teacher.endpoint is not None:
            cost = _cost(teacher, inputs, unlabelled, splices)
            notes.append(
                f"{teacher.name} would get up to {cost.requests:,} requests beyond those that it has answered: roughly "
                f"{cost.prompt_tokens:,} tokens in and {cost.answer_tokens:,} out, and any that it spends on thinking."
            )
    return notes


def _cost(teacher: Teacher, inputs: Inputs, unlabelled: Dataset | None, splices: float) -> RequestCost:
    total = RequestCost(0, 0, 0)
    with teacher.loaded(torch.device("cpu")) as loaded:
        taught = loaded.parts_taught(inputs.corpus)
        for pair in dict.fromkeys(part.pair for part in taught):
            parts = [part for part in taught if part.pair == pair]
            cost = loaded.translator.request_cost(parts[0].direction, _sources(parts, inputs, unlabelled, splices))
            if cost is not None:
                total = RequestCost(*(so_far + more for so_far, more in zip(total, cost, strict=True)))
    return total


def _sources(parts: Sequence[Part], inputs: Inputs, unlabelled: Dataset | None, splices: float) -> Iterator[str]:
    """All that a teacher which proves useful is given to translate in one pair."""
    for dev in inputs.dev_of(parts[0].pair).values():
        yield from dev.sources
    if unlabelled is not None:
        yield from unlabelled["text"]

    for part in parts:
        if part.stands_in:
            continue
        for block in inputs.corpus.texts(part):
            yield from block.sources
            if splices:
                yield from splices_of(block, splices)
