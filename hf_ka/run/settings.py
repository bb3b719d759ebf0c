"""A run's settings: those that a later command inherits, and those that may not change within a round."""

import json
from dataclasses import fields
from enum import Enum
from typing import cast

from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject
from hf_ka.history.history import History
from hf_ka.metrics import TITLES, quality_name
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import OBEYED, KATrainingArguments, changed
from hf_ka.trainers.defaults import is_set
from hf_ka.trainers.methods import AUTO

logger = get_logger(__name__)

# These say how one command's text is read or learned, and would be a trap in the next.
_OF_ONE_ROUND = ("prefix", "source_code", "target_code", "adapt", "lora_rank")
# These cure a lack of memory, so an unfinished round takes new values for them.
_REMEDIES = (
    "max_tokens",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "optim",
    "optim_args",
    "lora_rank",
    "max_train_length",
)


def inherited(
    args: KATrainingArguments, history: History, is_same_round: bool, may_use_lora: bool
) -> KATrainingArguments:
    """The run's settings, but for those that the user has given."""
    stored = cast(JsonObject, history.setup["settings"]) if history.stages else {}
    skipped = set() if is_same_round else set(_OF_ONE_ROUND) - ({"lora_rank"} if may_use_lora else set())
    now = json.loads(json.dumps(args.decisive_settings()))
    names = {item.name for item in fields(args)} - {"method", "metric_command"}

    taken = {}
    for name, value in stored.items():
        is_own_metric = name == "metric" and value not in TITLES
        if name not in names or name in skipped or is_own_metric or args.is_given(name):
            continue
        if now[name] != value or name in cast(list[str], stored.get(OBEYED, [])):
            own = getattr(args, name)
            taken[name] = type(own)(value) if isinstance(own, Enum) else value
    if "max_tokens" in taken and args.is_given("per_device_train_batch_size"):
        del taken["max_tokens"]
    if "per_device_train_batch_size" in taken and args.is_given("max_tokens"):
        del taken["per_device_train_batch_size"]
    if "max_steps" in taken and args.is_given("num_train_epochs"):
        del taken["max_steps"]
    if taken:
        logger.info("Settings taken from the run: %s.", ", ".join(f"{name} {value}" for name, value in taken.items()))

    args = with_method(changed(args, **taken), cast(str | None, stored.get("method")))
    if history.stages and quality_name(args.quality()) != history.metric:
        raise HfKaError(
            f"This run is judged by {history.metric}, and its rounds can be compared by no other metric. "
            "Give that one again, or name a new output directory."
        )
    return args


def with_method(args: KATrainingArguments, stored_method: str | None = None) -> KATrainingArguments:
    """The arguments, with the method named. A stored run keeps its own."""
    if not is_set(args.method):
        of_ckd = args.settings_of_ckd()
        if of_ckd and not stored_method:
            logger.info("The method is ckd, since you have set %s.", ", ".join(of_ckd))
        args = changed(args, method=stored_method or ("ckd" if of_ckd else AUTO))
    args.check_options()
    return args


def changes_between(stored: JsonObject, given: JsonObject) -> list[str]:
    """What differs, in words. What `stored` does not have, a later release has added, and is no change."""
    given = json.loads(json.dumps(given))  # as it would be stored
    stored = json.loads(json.dumps(stored))
    changed_names = [name for name, value in stored.items() if given.get(name, value) != value]
    if OBEYED in changed_names:  # a setting was given the value that it had by default, or the reverse
        changed_names.remove(OBEYED)
        flipped = set(cast(list[str], stored[OBEYED])) ^ set(cast(list[str], given[OBEYED]))
        changed_names += [f"setting of {name}" for name in sorted(flipped) if name not in changed_names]
    return [
        f"the {name}" if " " in name or name == "surgery" else f"{name} (was {stored[name]}, now {given[name]})"
        for name in changed_names
    ]


def are_remedies(stored: JsonObject, given: JsonObject) -> bool:
    """Whether the settings differ in nothing but what saves memory."""
    return not changes_between({name: value for name, value in stored.items() if name not in _REMEDIES}, given)
