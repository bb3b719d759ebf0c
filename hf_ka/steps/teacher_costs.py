"""What a teacher's stage would cost, in time and in requests, if the teacher proves good."""

from collections.abc import Iterator, Sequence

import torch

from hf_ka.corpus.corpus import Part
from hf_ka.pairs.splicing import splices_of
from hf_ka.run.plan import PlannedWork, Speeds, effort_of
from hf_ka.run.run import Run
from hf_ka.soft_targets.store import COMPACT_BYTES
from hf_ka.steps.judging import judging_seconds
from hf_ka.steps.recipes import at_its_costliest, beams_for
from hf_ka.steps.training import training_cost
from hf_ka.teachers.backends.protocol import Abilities, RequestCost
from hf_ka.teachers.teacher import Teacher
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.methods import AUTO

_FORWARD_SHARE = 1 / 3  # of a training step


def made_up_sources(run: Run, args: KATrainingArguments, taught_share: float = 1.0) -> int:
    corpus = run.inputs.corpus
    return len(run.inputs.unlabelled or ()) + (
        0 if corpus.stands_in else round(args.splices * taught_share * len(corpus))
    )


def teacher_cost(run: Run, speeds: Speeds, teacher: Teacher, abilities: Abilities) -> PlannedWork:
    """A teacher is priced by its size."""
    corpus = run.inputs.corpus
    args = at_its_costliest(run.args, abilities, speeds.parameters, corpus, len(run.inputs.unlabelled or ()))
    made_up = made_up_sources(run, args) if abilities.translates_any_text else 0
    effort = effort_of(args, corpus, made_up, run.replay_share)

    size = abilities.parameters / speeds.parameters
    beams = beams_for(size) if run.args.method == AUTO else 1
    sentences = (made_up * beams + args.screen_size) * size
    if not abilities.parameters or args.transfer in ("sequence", "both"):
        sentences += len(corpus) * (1 + size * beams)
    seconds = sentences * speeds.translating_a_sentence + judging_seconds(run, speeds)
    seconds += (1 + size) * effort.pairs * speeds.training_a_pair * _FORWARD_SHARE
    if args.control:
        seconds += speeds.training(effort) + speeds.scoring["test"]

    notes = [request_note(run, teacher)]
    if abilities.translates_any_text and not abilities.parameters:
        notes.append(f"The time that {teacher.name} itself needs is not known, and not counted.")
    stores = 2 * COMPACT_BYTES * corpus.labels.lengths.mean() * effort.pairs
    return training_cost(run, teacher.name, speeds, effort, seconds, stores, " ".join(notes).strip())


def request_note(run: Run, teacher: Teacher) -> str:
    """How much a teacher behind a server would be asked; empty for any other. No request is sent."""
    if teacher.endpoint is None:
        return ""

    corpus = run.inputs.corpus
    splices = at_its_costliest(run.args, Abilities(), 1, corpus, len(run.inputs.unlabelled or ())).splices
    total = RequestCost(0, 0, 0)
    with teacher.loaded(torch.device("cpu")) as loaded:
        taught = loaded.parts_taught(corpus)
        for pair in dict.fromkeys(part.pair for part in taught):
            parts = [part for part in taught if part.pair == pair]
            cost = loaded.translator.request_cost(parts[0].direction, _sources(run, parts, splices))
            if cost is not None:
                total = RequestCost(*(so_far + more for so_far, more in zip(total, cost, strict=True)))

    return (
        f"{teacher.name} would get up to {total.requests:,} requests beyond those that it has answered: roughly "
        f"{total.prompt_tokens:,} tokens in and {total.answer_tokens:,} out, and any that it spends on thinking."
    )


def _sources(run: Run, parts: Sequence[Part], splices: float) -> Iterator[str]:
    """All that the teacher is given to translate in one pair."""
    inputs = run.inputs
    for dev in inputs.dev_of(parts[0].pair).values():
        yield from dev.sources
    if inputs.unlabelled is not None:
        yield from inputs.unlabelled["text"]

    for part in parts:
        for block in [] if part.stands_in else inputs.corpus.texts(part):
            yield from block.sources
            if splices:
                yield from splices_of(block, splices)
