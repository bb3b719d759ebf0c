"""`method="auto"`: the ways of learning that are worth a trial with a teacher, within twice a plain stage's cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hf_ka.corpus.batching import default_budget
from hf_ka.corpus.corpus import Corpus
from hf_ka.models.states import default_learning_rate
from hf_ka.soft_targets.store import StoreKind
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.settings import store_kind

TRIAL_SHARE = 0.1  # of a plain stage's updates
# A short trial favours whatever moves the student least, so the first recipe yields only to a clear winner.
TRIAL_MARGIN = 1.0

_SPARE = 0.9  # what may be spent beyond a plain stage, as a share of one
MOST_SPLICES = 2.0  # new sources per training pair, unlabelled ones included
_SPLICE_STEP = 0.125
_MOST_UPDATES = 1.4  # over a plain stage's
_UNSET = {"splices": 0, "warmup_steps": 0}  # for any other setting, None


@dataclass(frozen=True)
class Recipe:
    name: str
    args: KATrainingArguments  # for the stage
    trial: KATrainingArguments


@dataclass(frozen=True)
class TeacherProfile:
    """What is known of a teacher before training."""

    ahead: bool  # it beats the student on the whole dev set
    gives_distributions: bool  # that the student can use
    relative_size: float  # its parameters over the student's


class _Length(NamedTuple):
    """Of a stage, over a plain one's."""

    updates: float = 1.0
    corpus: float = 1.0


def recipes_for(teacher: TeacherProfile, args: KATrainingArguments, corpus: Corpus, unlabelled: int) -> list[Recipe]:
    """The likeliest first. `unlabelled` counts the monolingual sentences."""
    rows = len(corpus) + unlabelled
    mean_length = float(corpus.labels.lengths.mean())
    batch_tokens = args.max_tokens or default_budget(int(mean_length * rows))
    batch_rows = args.per_device_train_batch_size or batch_tokens / mean_length
    epochs = args.epochs(batches_an_epoch=rows / (batch_rows * args.world_size))

    # Chosen now, because a trial alone would be too short for a store.
    args = changed(args, store=store_kind(args, corpus, epochs).value)
    if not teacher.ahead:
        return _for_trailing_teacher(teacher, args)

    splices, updates = _spend_spare_cost(teacher, args, epochs, unlabelled / len(corpus))
    length = _Length(updates, corpus=1 + splices * len(corpus) / rows)
    shared: dict[str, float] = {"splices": splices}  # in both recipes, so that they share the teacher's store
    if not args.per_device_train_batch_size:  # new sources must not make the batches larger, and so fewer
        shared["max_tokens"] = batch_tokens

    if not teacher.gives_distributions:
        return [_recipe("imitating", args, "kd", shared, length)]

    # A teacher's whole distribution regularises enough, so the student may follow it harder.
    bold = {"teacher_weight": 4.0, "max_dropout": 0.0, "warmup_steps": 0.05}
    if not args.lora_rank:
        bold["learning_rate"] = 2 * default_learning_rate(corpus.parts[0].codec.config)
    return [_recipe("imitating", args, "kd", shared | bold, length), _recipe("gated", args, "ckd", shared, length)]


def winner(recipes: list[Recipe], gains: Mapping[str, float]) -> Recipe:
    """`gains` holds the dev gain of each trial that did not diverge, by the recipe's name."""

    def merit(recipe: Recipe) -> float:
        gain = gains.get(recipe.name, -float("inf"))
        return gain if recipe is recipes[0] else gain - TRIAL_MARGIN

    return max(recipes, key=merit)


def _for_trailing_teacher(teacher: TeacherProfile, args: KATrainingArguments) -> list[Recipe]:
    recipes = [_recipe("gated", args, "ckd", {}, _Length())]
    if teacher.gives_distributions:
        recipes.append(_recipe("ungated, held by the store", args, "ckd", {"detector": "trivial"}, _Length()))
    return recipes


def _spend_spare_cost(
    teacher: TeacherProfile, args: KATrainingArguments, epochs: float, unlabelled_per_pair: float
) -> tuple[float, float]:
    """Splices per training pair first, and then more updates.

    Costs are in passes of the student over the corpus, so they do not depend on the machine. Training takes three an
    epoch. The teacher needs two to translate a new source, and each model one to read it.
    """
    readings = epochs if args.store == StoreKind.LIVE else 1
    plain_stage = 3 * epochs + (teacher.relative_size + 1) * readings
    spare = (_SPARE - 2 * TRIAL_SHARE) * plain_stage
    splice_price = 3 * teacher.relative_size + 1

    affordable = max(min(MOST_SPLICES - unlabelled_per_pair, spare / splice_price), 0)
    splices = args.splices or affordable // _SPLICE_STEP * _SPLICE_STEP
    left_over = max(spare - splice_price * splices, 0)
    return splices, min(1 + left_over / plain_stage, _MOST_UPDATES)


def _recipe(
    name: str, args: KATrainingArguments, method: str, settings: Mapping[str, float | str], length: _Length
) -> Recipe:
    """The user's own settings win over the recipe's."""
    unset = {key: value for key, value in settings.items() if getattr(args, key) == _UNSET.get(key)}
    recipe_args = changed(args, method=method, **unset)

    trial = _lasting(recipe_args, _Length(TRIAL_SHARE, length.corpus))
    # A raised learning rate sets a student back at first, and a trial would end before it has recovered.
    trial = changed(trial, learning_rate=args.learning_rate)
    return Recipe(name, _lasting(recipe_args, length), trial)


def _lasting(args: KATrainingArguments, length: _Length) -> KATrainingArguments:
    if args.max_steps > 0:
        return changed(args, max_steps=max(round(args.max_steps * length.updates), 1))
    return changed(args, num_train_epochs=args.num_train_epochs * length.updates / length.corpus)
