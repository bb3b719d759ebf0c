"""`method="auto"`: the ways of learning that are worth a trial with a teacher, within twice a plain stage's cost."""

from dataclasses import dataclass
from typing import Any

from hf_ka.corpus.batching import default_budget
from hf_ka.models.states import default_learning_rate
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.corpus import Corpus
from hf_ka.trainers.teaching import choose_store

TRIAL_SHARE = 0.1  # of a plain stage's updates
# A short trial favours whatever moves the student least, so the first recipe yields only to a clear winner.
TRIAL_MARGIN = 1.0
_MOST_SPLICES, _MOST_UPDATES, _SPARE = 2.0, 1.4, 0.9
_UNSET = {"splices": 0, "warmup_steps": 0}  # for any other setting, None


@dataclass(frozen=True)
class Recipe:
    name: str
    args: KATrainingArguments  # for the stage
    trial: KATrainingArguments


@dataclass(frozen=True)
class Standing:
    """What is known of a teacher before training."""

    ahead: bool  # it beats the student on the whole dev set
    by_token: bool  # its distributions can be used
    size: float  # its parameters over the student's


def _recipe(args: KATrainingArguments, name: str, updates: float = 1, growth: float = 1, **settings: Any) -> Recipe:
    """`updates` is the stage's length over a plain one's, and `growth` its corpus's. The user's own settings win."""
    unset = {key: value for key, value in settings.items() if key == "method" or getattr(args, key) == _UNSET.get(key)}

    def lasting(share: float) -> KATrainingArguments:
        if args.max_steps > 0:
            return changed(args, **unset, max_steps=max(round(args.max_steps * share), 1))
        return changed(args, **unset, num_train_epochs=args.num_train_epochs * share / growth)

    # A raised learning rate sets a student back at first, and a trial would end before it has recovered.
    return Recipe(name, lasting(updates), changed(lasting(TRIAL_SHARE), learning_rate=args.learning_rate))


def _epochs(args: KATrainingArguments, rows: int, length: float, budget: int) -> float:
    if args.max_steps <= 0:
        return args.num_train_epochs
    batch = args.per_device_train_batch_size or budget / length
    return args.max_steps * args.gradient_accumulation_steps * args.world_size * batch / rows


def recipes_for(teacher: Standing, args: KATrainingArguments, corpus: Corpus, unlabelled: int) -> list[Recipe]:
    """The likeliest first. `unlabelled` counts the monolingual sentences."""
    rows, length = len(corpus) + unlabelled, float(corpus.labels.lengths.mean())
    budget = args.max_tokens or default_budget(int(length * rows))
    epochs = _epochs(args, rows, length, budget)
    args = changed(args, store=choose_store(args, corpus, epochs))  # a trial alone would be too short for one
    if not teacher.ahead:
        gentle = _recipe(args, "ungated, held by the store", method="ckd", detector="trivial")
        return [_recipe(args, "gated", method="ckd"), *[gentle] * teacher.by_token]
    # Costs are in passes of the student over the corpus, so they do not depend on the machine.
    # Training takes three an epoch. The teacher needs two to translate a new source, and each model one to read it.
    training, reading, price = 3 * epochs, teacher.size + 1, 3 * teacher.size + 1
    plain = training + reading * (epochs if args.store == "live" else 1)
    spare = (_SPARE - 2 * TRIAL_SHARE) * plain
    splices = args.splices or max(min(_MOST_SPLICES - unlabelled / len(corpus), spare / price), 0) // 0.125 * 0.125
    updates = min(1 + max(spare - price * splices, 0) / plain, _MOST_UPDATES)
    shared: dict[str, Any] = {"splices": splices}  # in both recipes, so that they share the teacher's store
    if not args.per_device_train_batch_size:  # new sources must not make the batches larger, and so fewer
        shared["max_tokens"] = budget

    def extended(name: str, **settings: Any) -> Recipe:
        return _recipe(args, name, updates, 1 + splices * len(corpus) / rows, **shared, **settings)

    if not teacher.by_token:
        return [extended("imitating", method="kd")]
    # A teacher's whole distribution regularises enough, so the student may follow it harder.
    bold: dict[str, Any] = {"teacher_weight": 4.0, "max_dropout": 0.0, "warmup_steps": 0.05}
    if not args.lora_rank:
        bold["learning_rate"] = 2 * default_learning_rate(corpus.parts[0].codec.config)
    return [extended("imitating", method="kd", **bold), extended("gated", method="ckd")]


def winner(recipes: list[Recipe], gains: list[float]) -> Recipe:
    margins = [gain - TRIAL_MARGIN * bool(place) for place, gain in enumerate(gains)]
    return recipes[margins.index(max(margins))]
