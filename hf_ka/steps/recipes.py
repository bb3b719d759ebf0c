"""`method="auto"`: how to learn from a teacher, given what has been measured of it and of the student."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from hf_ka.corpus.batching import default_budget
from hf_ka.corpus.corpus import Corpus
from hf_ka.run.known_text import MEMORISED, PARTLY_MEMORISED
from hf_ka.teachers.backends.protocol import Abilities
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.defaults import is_set
from hf_ka.trainers.methods import AUTO

_MOST_SPLICES = 2.0  # new sources per training pair, unlabelled ones included
_MOST_COST = 2.0  # of a stage without unlabelled text, over that of a `ckd` stage
_SPLICE_STEP = 0.25
_FEWEST_EPOCHS = 2.0  # a made-up pair costs about as much to make as to learn, so it is learned twice
_MOST_UPDATES_AN_EPOCH = 10  # times a plain stage's; past that the batches grow
_WARM_UP = 0.05
_WEIGHT_OF_AN_EQUAL = 0.4  # or more, in the mixture
_BEAMS = 4
_LARGEST_WITH_BEAMS = 2.0  # times the student. A larger teacher's beams would take most of the stage
MOST_DROPOUT_ON_NEW_TEXT = 0.1  # a rate that suited a small corpus holds the student back on a larger one
# Beside the cross-entropy, whose made-up references are only some model's guess.
_MIXTURE_STRENGTH = 16.0


class Recipe(StrEnum):
    MIXTURE = "mixture"  # distil the mixture of teachers and student, on the pairs and on new sources
    IMITATING = "imitating"  # learn the teacher's translations of new sources
    GATED = "gated"  # `ckd`


@dataclass(frozen=True)
class Measurements:
    mixture_gains: bool  # on dev
    leads: bool  # the teacher beats the student on the whole dev set
    memorised: float  # see `memorised_as_it_came`
    teacher_size: float  # its parameters over the student's
    earlier_size: float = 0.0  # likewise, of the earlier teachers in the mixture together
    taught_share: float = 1.0  # of the training pairs: those in whose languages it translates new sources
    has_adapters: bool = False  # the student trains through LoRA
    student_weight: float = 0.0  # in the mixture


def recipe_for(measured: Measurements) -> Recipe:
    if measured.mixture_gains:
        return Recipe.MIXTURE
    return Recipe.IMITATING if measured.leads else Recipe.GATED


def arguments_for(
    measured: Measurements, args: KATrainingArguments, corpus: Corpus, unlabelled: int
) -> KATrainingArguments:
    """Those of the recipe's training. `unlabelled` counts the monolingual sentences."""
    recipe = recipe_for(measured)
    if recipe == Recipe.GATED:
        teacher_outweighs_store = (args.teacher_weight or 0) > 1
        return unless_set(changed(args, method="ckd"), {"store_weight": 0.0} if teacher_outweighs_store else {})

    own_pairs = 0 if corpus.stands_in else len(corpus)
    # A student that is a large part of the mixture has much to lose, however well it knows the pairs.
    is_an_equal = measured.student_weight >= _WEIGHT_OF_AN_EQUAL
    memorised = min(measured.memorised, PARTLY_MEMORISED) if is_an_equal else measured.memorised
    args = for_new_text(changed(args, method="kd"), corpus, unlabelled, memorised, measured.has_adapters)
    args = unless_set(args, {"splices": _affordable_splices(measured, args, corpus, unlabelled)})

    # As many updates as a plain stage has, and more if the new text needs them.
    own_share = own_pairs / (own_pairs * (1 + args.splices * measured.taught_share) + unlabelled)
    args = unless_set(args, {"num_train_epochs": max(args.num_train_epochs * own_share, _FEWEST_EPOCHS)})

    if recipe == Recipe.IMITATING:
        args = unless_set(args, {"max_dropout": MOST_DROPOUT_ON_NEW_TEXT})
        return changed(args, transfer="sequence") if args.transfer == "auto" else args
    # Whole distributions regularise enough, and dropout would keep the student from matching them.
    return unless_set(args, {"teacher_weight": _MIXTURE_STRENGTH, "max_dropout": 0.0})


def beams_for(teacher_size: float, student_weight: float = 0.0) -> int:
    """Of the teacher's search. An equal's translations teach no better for them."""
    return _BEAMS if teacher_size <= _LARGEST_WITH_BEAMS and student_weight < _WEIGHT_OF_AN_EQUAL else 1


def at_its_costliest(
    args: KATrainingArguments, teacher: Abilities, student_parameters: int, corpus: Corpus, unlabelled: int
) -> KATrainingArguments:
    """The arguments of a teacher's training if it proves good. For estimates, before anything is measured."""
    if args.method != AUTO:
        return args
    size = teacher.parameters / student_parameters
    measured = Measurements(size > 0, teacher.translates_any_text, memorised=0.0, teacher_size=size)
    return arguments_for(measured, args, corpus, unlabelled)


def for_new_text(
    args: KATrainingArguments, corpus: Corpus, sentences: int, memorised: float, has_adapters: bool = False
) -> KATrainingArguments:
    """The rate and the batches of a training that has this many `sentences` beside the user's pairs."""
    settings = {"warmup_steps": _WARM_UP}
    if args.learning_rate is not None and not has_adapters:  # a dry run has found none
        settings["learning_rate"] = _rate_factor(memorised) * args.learning_rate

    if not args.per_device_train_batch_size:  # new text must not make the batches larger, and so fewer
        own_tokens = int(corpus.labels.lengths.sum())
        all_tokens = own_tokens + sentences * own_tokens // len(corpus)
        settings["max_tokens"] = default_budget(max(own_tokens, all_tokens // _MOST_UPDATES_AN_EPOCH))
    return unless_set(args, settings)


def unless_set(args: KATrainingArguments, settings: Mapping[str, float]) -> KATrainingArguments:
    """The user's own settings win."""
    return changed(args, **{name: value for name, value in settings.items() if not is_set(getattr(args, name))})


def _rate_factor(memorised: float) -> int:
    """A high rate wipes out whatever the training text does not teach again.

    A model that came knowing the pairs by heart was made from them, and has nothing else to lose. One that had not
    seen them knows much else.
    """
    if memorised >= MEMORISED:
        return 4
    return 2 if memorised >= PARTLY_MEMORISED else 1


def _affordable_splices(measured: Measurements, args: KATrainingArguments, corpus: Corpus, unlabelled: int) -> float:
    """Per training pair.

    Costs are in passes of the student over the corpus, so they do not depend on the machine. Training takes three an
    epoch, translating takes two, and reading a model's distributions one.
    """
    if corpus.stands_in:
        return 0.0
    mean_length = float(corpus.labels.lengths.mean())
    batch_rows = args.per_device_train_batch_size or (args.max_tokens or 0) / mean_length
    plain_epochs = args.epochs(batches_an_epoch=len(corpus) / (batch_rows * args.world_size))

    wanted = _MOST_SPLICES
    if args.max_steps > 0:  # no more than those steps can learn
        wanted = min(wanted, plain_epochs / _FEWEST_EPOCHS - 1)
    wanted -= unlabelled / len(corpus)

    def cost(splices: float) -> float:
        epochs = max(plain_epochs / (1 + splices), _FEWEST_EPOCHS)
        if is_set(args.num_train_epochs) and args.max_steps <= 0:
            epochs = plain_epochs
        a_pair = 3 * epochs + 1 + measured.teacher_size + measured.earlier_size
        return (1 + splices) * a_pair + 2 * measured.teacher_size * splices

    budget = _MOST_COST * (3 * plain_epochs + 1 + measured.teacher_size)
    splices = 0.0
    while splices + _SPLICE_STEP <= wanted and cost(splices + _SPLICE_STEP) <= budget:
        splices += _SPLICE_STEP
    return splices
