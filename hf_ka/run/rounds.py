"""Begin a round in a run folder, or recognise the one that is under way."""

import copy
import datetime
import json
from collections.abc import Collection
from pathlib import Path
from typing import cast

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject
from hf_ka.history.checksums import sound_copy_of
from hf_ka.history.history import History
from hf_ka.history.migration import TEXT_BEFORE_MIGRATION
from hf_ka.history.origin import origin_of
from hf_ka.history.run import Round, RunKind
from hf_ka.metrics import quality_name
from hf_ka.models.families import check_trainable
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer, weights_digest
from hf_ka.models.locating import is_hub_id
from hf_ka.run.folder import RunFolder
from hf_ka.run.migration import is_text_of_migrated_round
from hf_ka.run.run import Run, Student
from hf_ka.run.texts import GivenText, read_texts, split
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.defaults import is_set
from hf_ka.trainers.methods import AUTO

logger = get_logger(__name__)


def begin_round(
    folder: RunFolder,
    args: KATrainingArguments,
    student: ModelSource,
    tokenizer: TokenizerSource | None,
    given: GivenText,
    new_pairs: Collection[str] = (),
    surgery: JsonObject | None = None,
) -> Run:
    """An extension gives its `new_pairs`, and the options of its `surgery`. Nothing is written yet."""
    history = folder.history
    kind = RunKind.EXTENSION if new_pairs else RunKind.ACCUMULATION
    if history.stages and history.kind != kind:
        raise HfKaError(f"{folder.path} holds an {history.kind}, not an {kind}. Name a new folder.")
    args = with_method(args, history)

    with ranks.together():
        as_given = read_texts(given, args.corpus_settings().pair, args.allow_new_direction, new_pairs)
        incoming = _load_incoming(folder, student, tokenizer, args)
        setup = {**as_given.digests(), "settings": args.decisive_settings()}
        if surgery is not None:
            setup["surgery"] = surgery

        if history.stages:
            # Format 1 read some files otherwise, so its hashes cannot tell that a text is another.
            is_migrated_text = history.round.migrated_from == 1 or is_text_of_migrated_round(
                history, as_given, args.seed
            )
            _check_is_same_round(folder, setup, is_migrated_text)
            history.setup = {key: value for key, value in history.setup.items() if key != TEXT_BEFORE_MIGRATION} | setup
        else:
            assert incoming is not None
            folder.history = _new_history(kind, incoming, setup, as_given.taught_pairs, args)

        texts = split(as_given, args.seed, was_all_trained_on=folder.history.round.migrated_from is not None)
        best = load_student(folder.model, None, args.trust_remote_code) if folder.history.kept else incoming

    lora = args.lora_rank or getattr(student, "active_peft_config", None)
    return Run(folder, args, texts, incoming, best, new_pairs, lora)


def with_method(args: KATrainingArguments, stored: History) -> KATrainingArguments:
    """A run's arguments, with its method named. A stored run keeps its own."""
    settings = cast(JsonObject, stored.setup["settings"]) if stored.stages else {}
    if not is_set(args.method):
        args = changed(args, method=settings.get("method") or _default_method(args))
    args.check_options()
    return args


def _default_method(args: KATrainingArguments) -> str:
    of_ckd = args.settings_of_ckd()
    if not of_ckd:
        return AUTO
    logger.info("The method is ckd, since you have set %s.", ", ".join(of_ckd))
    return "ckd"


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


def _load_incoming(
    folder: RunFolder, student: ModelSource, tokenizer: TokenizerSource | None, args: KATrainingArguments
) -> Student | None:
    """The model that the run began with. None where the run has its own copy, or the user named a later student."""
    history = folder.history
    if history.stages and history.stages[0].kept and is_hub_id(student) and student == history.student["name"]:
        return None  # so a Hub student that has moved or gone does not stop the run

    incoming = load_student(student, tokenizer, args.trust_remote_code)
    if not history.stages:
        return incoming

    weights = weights_digest(incoming.model)
    began_with = history.setup.get("student") or history.setup["model"]
    if began_with == weights or (is_hub_id(student) and began_with == student):
        return incoming
    if any(stage.weights == weights for stage in history.stages):  # any student that it has kept means "go on"
        return None
    raise _started_otherwise(folder, ["the student"])


def _new_history(
    kind: RunKind, incoming: Student, setup: JsonObject, pairs: list[str], args: KATrainingArguments
) -> History:
    origin = origin_of(incoming.model)
    return History(
        kind,
        student=origin.record,
        metric=quality_name(args.quality()),
        setup={**setup, "student": weights_digest(incoming.model)},
        lineage=origin.history.as_lineage(),
        rounds=[Round(1, kind, datetime.date.today().isoformat(), pairs)],
    )


def _check_is_same_round(folder: RunFolder, setup: JsonObject, is_migrated_text: bool) -> None:
    changes = changes_between(folder.history.setup, setup)
    if TEXT_BEFORE_MIGRATION in folder.history.setup and not is_migrated_text:
        changes.insert(0, "the text")
    if changes:
        raise _started_otherwise(folder, changes)


def changes_between(stored: JsonObject, given: JsonObject) -> list[str]:
    """What differs, in words. What the stored setup does not have, a later release has added, and is no change."""
    was = json.loads(json.dumps(stored))
    now = json.loads(json.dumps(given))  # as it would be stored
    old_settings = was.pop("settings")

    changes = [f"the {name}" for name, value in was.items() if now.get(name, value) != value]
    for name, value in old_settings.items():
        if now["settings"].get(name, value) != value:
            changes.append(f"{name} (was {value}, now {now['settings'][name]})")
    return changes


def _started_otherwise(folder: RunFolder, changes: list[str]) -> HfKaError:
    return HfKaError(
        f"The run in the folder '{folder.path}' was started otherwise. Changed: {'; '.join(changes)}. Put that back "
        f"to resume, or name a new output directory; with {folder.model} as the student its history carries over."
    )
