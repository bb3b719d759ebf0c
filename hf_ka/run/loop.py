"""The loop over a round's steps: it skips those that are done, checks the rest, and performs or prices them."""

import ctypes
import gc
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Protocol

from hf_ka import ranks
from hf_ka.files import remove
from hf_ka.history.examples import drop_examples
from hf_ka.history.history import FILENAME
from hf_ka.history.records import Decoding, direction_record
from hf_ka.history.stage import StageKind
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.models.memory import advising_on_memory, stop_taking_turns, take_turn
from hf_ka.run.dirt import table_of, write_table
from hf_ka.run.memory import drop_other_rounds
from hf_ka.run.plan import Plan, PlannedWork, Speeds, make_plan
from hf_ka.run.recording import FinishedStage, commit
from hf_ka.run.result import Result, Uploader, write_report
from hf_ka.run.run import Run


class Step(Protocol):
    """One thing that a round does. A workflow lists them."""

    def is_done(self, run: Run) -> bool:
        """Whether the history shows it. The loop then asks nothing more of the step."""

    def prepare(self, run: Run) -> None:
        """Check and work out what can be, in memory, so that a mistake shows before anything is trained."""

    def cost(self, run: Run, speeds: Speeds) -> list[PlannedWork]:
        """For a dry run."""

    def perform(self, run: Run) -> Iterator[FinishedStage]:
        """Do the work, a stage at a time. The loop commits each before it asks for the next."""


@advising_on_memory()
def perform(run: Run, steps: Sequence[Step]) -> Result:
    with ranks.together():
        pending = [step for step in steps if not step.is_done(run)]
    for step in pending:
        step.prepare(run)
    if pending:
        _describe(run)

    if run.folder.read_only:
        assert run.student is not None
        plan = _plan(run, pending)
        model = stop_taking_turns(run.student.model)
        return Result(model, run.student.tokenizer, run.history, run.folder.path, run.args, plan=plan)

    if pending:
        ranks.on_first(lambda: _remember(run))
    uploader = Uploader(run.folder.path, run.args)
    for step in pending:
        for finished in step.perform(run):
            stage = commit(run, finished)
            del finished  # it holds a model
            _release_memory()

            write_report(run.folder)
            if stage.kept and stage.kind != StageKind.INITIAL:
                uploader.push()

    run.history.round.is_finished = True
    run.folder.finish()
    ranks.on_first(lambda: _drop_earlier_text(run))
    write_report(run.folder)
    uploader.push()
    model, tokenizer = model_and_tokenizer(run.folder.model, None, run.args.trust_remote_code)
    model = stop_taking_turns(take_turn(model, run.args.device))
    return Result(model, tokenizer, run.history, run.folder.path, run.args, uploader.error)


def _describe(run: Run) -> None:
    """What the history can say only once the text has been tokenised."""
    history, inputs = run.history, run.inputs
    history.directions |= {one.direction.pair: direction_record(one.direction) for one in inputs.sets.values()}
    history.decoding = Decoding(num_beams=run.scorer.num_beams, max_length=run.scorer.max_length)
    history.left_out = {
        **history.round.dropped,
        **run.texts.left_out,
        "too long": inputs.corpus.too_long,
        "with a character that the model lacks": inputs.corpus.misspelled,
    }


def _remember(run: Run) -> None:
    """A new round's memory counts once its first stage is committed."""
    folder = run.folder
    if not run.history.stages:
        run.history.save(folder.path / FILENAME)  # it marks the folder as a run's
    if run.has_new_settings:
        remove(folder.path / "work")
        run.history.save(folder.path / FILENAME)
    if not run.history.stages_of_round:
        remove(folder.replay)
        remove(table_of(folder.path, run.history.round.number))
    if run.dropped:
        write_table(table_of(folder.path, run.history.round.number), run.dropped)
    run.memory.save(folder.path, run.history.round.number)
    run.trained.save(folder.path)


def _drop_earlier_text(run: Run) -> None:
    """The memory has what is needed of it, and must not grow with every round."""
    if run.history.round.number > 1:
        drop_other_rounds(run.folder.path, run.history.round.number)
        drop_examples(run.folder.path, before_stage=run.history.stages_of_round[0].index)


def _plan(run: Run, steps: Sequence[Step]) -> Plan:
    speeds = Speeds(run)
    return make_plan(run, speeds, [work for step in steps for work in step.cost(run, speeds)])


def _release_memory() -> None:
    """Trainers are full of cycles, and glibc keeps freed pages unless it is asked for them."""
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
