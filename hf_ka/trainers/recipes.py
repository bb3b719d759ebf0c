"""`method="auto"`: the ways of learning that are worth a trial with a teacher, within twice a plain stage's cost."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from hf_ka.data.batching import default_budget
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.corpus import Corpus

TRIAL_SHARE = 0.1  # of a plain stage's updates
TRIAL_MARGIN = 0.5  # a short trial is noisy, so the first recipe yields only to a clear winner
_MOST_SPLICES, _MOST_UPDATES, _SPARE = 2.0, 1.4, 0.9


@dataclass(frozen=True)
class Recipe:
    name: str
    args: KATrainingArguments  # for the stage
    trial: KATrainingArguments


@dataclass(frozen=True)
class Standing:
    """What is known of a teacher before training."""

    leads: bool  # it beats the student on the whole dev set
    by_token: bool  # its distributions can be used
    size: float  # its parameters over the student's


def _recipe(name: str, args: KATrainingArguments, updates: float = 1, growth: float = 1, **settings: Any) -> Recipe:
    """`updates` is the stage's length over a plain one's, and `growth` its corpus's. The user's own settings win."""
    unset = {key: value for key, value in settings.items() if key == "method" or not getattr(args, key)}

    def lasting(share: float) -> KATrainingArguments:
        if args.max_steps > 0:
            return changed(args, **unset, max_steps=max(round(args.max_steps * share), 1))
        return changed(args, **unset, num_train_epochs=args.num_train_epochs * share / growth)

    return Recipe(name, lasting(updates), lasting(TRIAL_SHARE))


def recipes_for(teacher: Standing, args: KATrainingArguments, corpus: Corpus, unlabelled: int) -> list[Recipe]:
    """The likeliest first. `unlabelled` counts the monolingual sentences."""
    if not teacher.leads:
        gated = _recipe("gated", args, method="ckd")
        gentle = _recipe("ungated, held by the store", args, method="ckd", detector="trivial")
        return [gated, gentle] if teacher.by_token else [gated]
    # Costs are in passes of the student over the corpus, so they do not depend on the machine.
    # Training takes three an epoch. The teacher needs two to translate a new source, and each model one to read it.
    training, price = 3 * args.num_train_epochs, 3 * teacher.size + 1
    spare = _SPARE * (training + teacher.size + 1) - 2 * TRIAL_SHARE * training - 1
    wanted = max(_MOST_SPLICES - unlabelled / len(corpus), 0)
    splices = args.splices or round(max(min(wanted, spare / price), 0), 1) if teacher.size else 0
    updates = min(1 + max(spare - price * splices, 0) / training, _MOST_UPDATES)
    rows = len(corpus) + unlabelled
    settings: dict[str, Any] = {"splices": splices}  # in both recipes, so that they share the teacher's store
    if not args.per_device_train_batch_size:  # new sources must not make the batches larger, and so fewer
        settings["max_tokens"] = default_budget(int(corpus.labels.lengths.mean() * rows))
    extended = partial(_recipe, args=args, updates=updates, growth=1 + splices * len(corpus) / rows, **settings)
    imitating = extended("imitating", method="kd", teacher_weight=4.0)
    return [imitating, extended("gated", method="ckd")] if teacher.by_token else [imitating]


def winner(recipes: list[Recipe], gains: list[float]) -> Recipe:
    margins = [gain - TRIAL_MARGIN * bool(place) for place, gain in enumerate(gains)]
    return recipes[margins.index(max(margins))]
