"""Begin a round in a run folder, or recognise the one that is there. Nothing is written yet.

| The folder          | The command's text        | What follows                                         |
|---------------------|---------------------------|------------------------------------------------------|
| is new              |                           | Round 1. From another run's model, with its memory   |
| has a round         | the same, or none         | That round goes on, or has nothing left to do        |
| has a finished one  | brings something new      | The next round                                       |
| has an unfinished   | brings something new      | It is refused, with both ways on                     |
"""

import copy
import datetime
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject
from hf_ka.history.checksums import run_of, sound_copy_of
from hf_ka.history.history import FILENAME, History
from hf_ka.history.migration import TEXT_BEFORE_MIGRATION
from hf_ka.history.origin import origin_of
from hf_ka.history.run import Round, RoundFate, RunKind
from hf_ka.metrics import quality_name
from hf_ka.models.families import check_trainable
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer, weights_digest
from hf_ka.models.locating import is_hub_id
from hf_ka.run.dirt import Dirt, cleaned
from hf_ka.run.domains import Intake, as_branch, learned_pairs
from hf_ka.run.folder import RunFolder
from hf_ka.run.known_text import knows_already
from hf_ka.run.memory import Memory, TrainedSentences
from hf_ka.run.migration import is_text_of_migrated_round, memory_of, remember_migrated_round
from hf_ka.run.recall import texts_of
from hf_ka.run.run import Run, Student
from hf_ka.run.settings import are_remedies, changes_between, inherited
from hf_ka.run.texts import GLOSSARY, GivenText, Texts, read_texts
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments

logger = get_logger(__name__)


def begin_round(
    folder: RunFolder,
    args: KATrainingArguments,
    student: ModelSource,
    tokenizer: TokenizerSource | None,
    given: GivenText,
    new_pairs: Collection[str] = (),
    surgery: JsonObject | None = None,
    shrinks: bool = False,
) -> Run:
    """An extension gives its `new_pairs`, and the options of its `surgery`."""
    with ranks.together():
        earlier = folder.path if folder.history.stages else run_of(getattr(student, "name_or_path", student))
        usual_pair = None if earlier is None else History.load(earlier / FILENAME).usual_pair
        text = read_texts(given, args.corpus_settings().pair or usual_pair, args.allow_new_direction, new_pairs)
        text = replace(text, shrinks=shrinks)
        setup = text.digests() | ({} if surgery is None else {"surgery": surgery})

        if folder.history.stages:
            incoming = _model_it_began_with(folder, student, tokenizer, args)
            run = _later_command(folder, args, incoming, text, setup)
        else:
            run = _first_round(
                folder, args, load_student(student, tokenizer, args.trust_remote_code), text, setup, earlier
            )

    run.lora = run.args.lora_rank or getattr(student, "active_peft_config", None)
    return run


def load_student(student: ModelSource, tokenizer: TokenizerSource | None, trust_remote_code: bool) -> Student:
    """A plain float32 model of our own; the caller's is never changed. LoRA adapters are merged in."""
    if isinstance(student, str | Path):
        student = sound_copy_of(student)
    model, tokenizer = model_and_tokenizer(student, tokenizer, trust_remote_code)
    if model is student:
        model = copy.deepcopy(model)
    if hasattr(model, "merge_and_unload"):
        model = model.merge_and_unload()

    if not model.config.is_encoder_decoder:
        family = model.config.model_type
        raise HfKaError(f"The student is a {family} model. Use an encoder-decoder, such as Marian or T5.")
    check_trainable(model.config)
    return Student(model.float().eval(), tokenizer)


def _first_round(
    folder: RunFolder, args: KATrainingArguments, incoming: Student, text: Texts, setup: JsonObject, parent: Path | None
) -> Run:
    """`parent` is the run whose model this one starts from, if it does."""
    args = inherited(args, folder.history, is_same_round=False, may_use_lora=True)
    origin = origin_of(incoming.model)
    history = folder.history = History(
        student=origin.record,
        metric=quality_name(args.quality()),
        setup={"student": weights_digest(incoming.model)},
        lineage=origin.history.as_lineage(),
        rounds=[],
    )

    memory = Memory()
    if parent is not None:
        parents_history = History.load(parent / FILENAME)
        memory = as_branch(memory_of(parent, parents_history), parents_history)
        history.titles = dict(parents_history.titles)
        logger.info("This run takes along what %s remembers: %s.", parent, ", ".join(memory.names) or "nothing")

    clean_text, dirt = cleaned(text, memory, learned_pairs(memory, history), *incoming, args)
    intake = Intake(memory, TrainedSentences(parent), history, clean_text, number=1)
    # A branch is often a second try on the same text.
    return _new_round(folder, args, incoming, text, intake, dirt, setup, learns_all=not intake.brings_news())


def _later_command(
    folder: RunFolder, args: KATrainingArguments, incoming: Student | None, text: Texts, setup: JsonObject
) -> Run:
    history = folder.history
    news = [] if text.is_empty else _news_in(history, text, setup, args, names_first_student=incoming is not None)
    best = load_student(folder.model, None, args.trust_remote_code) if history.kept else incoming
    if best is None or (not history.round.is_finished and history.kind != text.kind and text.is_empty):
        raise HfKaError(f"The run in '{folder.path}' has yet to finish its {history.kind}. Repeat that command.")

    if news == ["the surgery"]:
        raise _started_otherwise(folder, news, "Put that back, or name")
    if not news:
        same_args = inherited(args, history, is_same_round=True, may_use_lora=True)
        stored, settings = cast(JsonObject, history.setup["settings"]), same_args.decisive_settings()
        changes = changes_between(stored, settings)
        if changes and not history.round.is_finished and are_remedies(stored, settings):
            history.setup["settings"] = settings
            history.round.changes += [f"From stage {folder.next_index()}: {change}" for change in changes]
            logger.warning("Changed: %s. The stage that was under way starts again.", "; ".join(changes))
            return replace(_same_round(folder, same_args, incoming, best, text, setup), has_new_settings=True)
        if not changes:
            return _same_round(folder, same_args, incoming, best, text, setup)
        if history.round.is_finished and history.fate_of(history.round.number) == RoundFate.LEARNED:
            raise _started_otherwise(folder, changes, "Put that back. Other settings can come with new text, or in")
        if not history.round.is_finished:
            raise _started_otherwise(folder, changes, "Put that back to resume, or name")
    elif not history.round.is_finished:
        raise HfKaError(
            f"Round {history.round.number} in '{folder.path}' is unfinished, and this command has other text. Changed: "
            f"{'; '.join(news)}. To finish that round first, repeat its command. To give it up, run "
            f"`hf-ka rollback {folder.path} --to {history.best.index if history.kept else 0}`. Then give the new text."
        )

    if text.shrinks:
        raise HfKaError(f"{folder.path} holds a finished shrinking. For other text or settings, name a new folder.")
    next_args = inherited(args, history, is_same_round=False, may_use_lora=not text.new_pairs)
    memory = memory_of(folder.path, history)
    clean_text, dirt = cleaned(text, memory, learned_pairs(memory, history), *best, next_args)
    intake = Intake(memory, TrainedSentences(folder.path), history, clean_text, history.round.number + 1)
    has_other_work = bool(text.new_pairs or text.targets or (text.unlabelled and not text.train))
    if news and not has_other_work and not intake.brings_news():
        logger.warning("The run knows all of this text already, so no new round begins.")
        same_args = inherited(args, history, is_same_round=True, may_use_lora=True)
        return _same_round(folder, same_args, incoming, best, replace(text, train={}, replay={}), {})
    return _new_round(folder, next_args, best, text, intake, dirt, setup, learns_all=False)


def _news_in(
    history: History, text: Texts, setup: JsonObject, args: KATrainingArguments, names_first_student: bool
) -> list[str]:
    """How the command's text differs from that of the latest round."""
    if text.kind != history.kind:
        return ["the command"]
    if text.glossaries and setup[GLOSSARY] != history.setup.get(GLOSSARY):
        return ["the glossary"]
    if TEXT_BEFORE_MIGRATION not in history.setup:
        return changes_between({key: value for key, value in history.setup.items() if key in setup}, setup)

    is_same = is_text_of_migrated_round(history, text, args.seed, names_first_student)
    return changes_between({"surgery": history.setup.get("surgery")}, setup) if is_same else ["the text"]


def _same_round(
    folder: RunFolder,
    args: KATrainingArguments,
    incoming: Student | None,
    best: Student,
    text: Texts,
    setup: JsonObject,
) -> Run:
    history = folder.history
    trained = TrainedSentences(folder.path)
    if TEXT_BEFORE_MIGRATION in history.setup and not text.is_empty:
        memory = remember_migrated_round(history, text, trained, args)
        del history.setup[TEXT_BEFORE_MIGRATION]
        history.setup |= setup
    else:
        memory = memory_of(folder.path, history)

    texts = texts_of(memory, text, history, history.round.number, args)
    lacks_pairs = any(len(texts.train.get(name, ())) < size for name, size in history.round.sizes.items())
    lacks_targets = history.setup.get("text to back-translate") and texts.targets is None
    if text.is_empty and not history.round.is_finished and (lacks_pairs or lacks_targets):
        raise HfKaError(
            f"Round {history.round.number} is unfinished, and has more text than a run remembers. Repeat its command."
        )
    return Run(folder, args, texts, memory, trained, incoming if history.round.number == 1 else None, best)


def _new_round(
    folder: RunFolder,
    args: KATrainingArguments,
    student: Student,
    text: Texts,
    intake: Intake,
    dirt: Dirt,
    setup: JsonObject,
    learns_all: bool,
) -> Run:
    history = folder.history
    intake.memory.drop(dirt.hashes)
    learns_all = learns_all or text.kind != RunKind.ACCUMULATION
    memory = intake.admit(args.seed, learns_all, knows_already=partial(knows_already, student, args))
    texts = texts_of(memory, text, history, intake.number, args)

    history.kind = text.kind
    history.setup = {key: history.setup[key] for key in ("student", "model") if key in history.setup}
    history.setup |= {**setup, "settings": args.decisive_settings()}
    history.titles |= intake.titles
    history.forgotten = [title for title in history.forgotten if title not in map(history.title_of, memory.seen)]

    sizes = {name: len(pairs) for name, pairs in texts.train.items() if texts.has_new_pairs}
    history.rounds.append(
        Round(intake.number, history.kind, datetime.date.today().isoformat(), texts.taught_pairs, sizes)
    )
    history.round.dropped, history.round.dirty_sets = dirt.counts, dirt.in_scored_sets
    if intake.number > 1:
        learned = ", ".join(f"{size:,} of {history.titles.get(name, name)}" for name, size in sizes.items())
        logger.info("Round %d begins. Pairs to learn: %s.", intake.number, learned or "none")
    dropped = [pair._replace(set=memory.domain_of[pair.set]) for pair in dirt.dropped]
    return Run(folder, args, texts, memory, intake.trained, student, student, dropped)


def _model_it_began_with(
    folder: RunFolder, student: ModelSource, tokenizer: TokenizerSource | None, args: KATrainingArguments
) -> Student | None:
    """That model, if the command names it. None if it names the run, or any later student of it."""
    history = folder.history
    if run_of(student) == folder.path.absolute():
        return None
    if is_hub_id(student) and student == history.student.get("name") and folder.has_student(history.stages[0]):
        # The run has its own copy, so a Hub student that has moved or gone does not stop it.
        return load_student(folder.student(history.stages[0]), None, args.trust_remote_code)

    incoming = load_student(student, tokenizer, args.trust_remote_code)
    weights = weights_digest(incoming.model)
    began_with = history.setup.get("student") or history.setup["model"]
    if began_with == weights or (is_hub_id(student) and began_with == student):
        return incoming
    if any(stage.weights == weights for stage in history.stages):
        return None
    raise _started_otherwise(folder, ["the student"], "Leave it out to go on with the run's own model, or name")


def _started_otherwise(folder: RunFolder, changes: list[str], remedy: str) -> HfKaError:
    return HfKaError(
        f"The run in the folder '{folder.path}' was started otherwise. Changed: {'; '.join(changes)}. {remedy} a new "
        f"output directory; with {folder.path} as the student, its history and its memory carry over."
    )
