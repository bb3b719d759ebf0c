"""How much work a training is, in counts that hold on any machine."""

from dataclasses import dataclass

from hf_ka.corpus.batching import Batches, default_budget
from hf_ka.corpus.corpus import Corpus
from hf_ka.history.records import StageSettings
from hf_ka.stages.inputs import Inputs
from hf_ka.stages.training import Training
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments

logger = get_logger(__name__)


@dataclass(frozen=True)
class Effort:
    """Roughly: made-up pairs differ in length, filters drop some, and a training may stop early."""

    pairs: float  # in an epoch
    epochs: float
    updates: int


def batches_of(args: KATrainingArguments, corpus: Corpus, budget: int | None) -> Batches:
    return Batches(
        corpus.sources.lengths,
        corpus.labels.lengths,
        corpus.groups_of_rows(),
        budget=budget,
        size=args.per_device_train_batch_size,
        temperature=args.sampling_temperature,
        world=args.world_size,
    )


def made_up_sources(args: KATrainingArguments, corpus: Corpus, unlabelled: int, taught_share: float = 1.0) -> int:
    return unlabelled + (0 if corpus.stands_in else round(args.splices * taught_share * len(corpus)))


def effort_of(args: KATrainingArguments, corpus: Corpus, made_up: int = 0, replay_share: float = 0.0) -> Effort:
    """`corpus` holds the user's pairs. The made-up ones are taken to be as long as those."""
    growth = made_up / len(corpus) + (0 if corpus.stands_in else 1)
    budget = args.max_tokens or default_budget(int(growth * corpus.labels.lengths.sum()))

    growth /= 1 - replay_share
    batches = growth * len(batches_of(args, corpus, budget))
    epochs = args.epochs(batches)
    updates = args.max_steps if args.max_steps > 0 else round(epochs * batches / args.gradient_accumulation_steps)
    return Effort(growth * len(corpus), epochs, updates)


def announce(training: Training, inputs: Inputs, recipe: StageSettings) -> None:
    """Say what a teacher's stage will cost, before any of it is spent."""
    resources = training.resources
    made_up = 0
    if resources.trusted_pairs:
        taught_share = inputs.corpus.share_of(resources.trusted_pairs)
        made_up = made_up_sources(training.args, inputs.corpus, len(resources.unlabelled or ()), taught_share)
    effort = effort_of(training.args, inputs.corpus, made_up, sum(inputs.training_corpus.replay_shares().values()))

    way = recipe.get("recipe", training.args.method)
    if "mixture" in recipe:
        weights = ", ".join(f"{member['teacher']} at {member['weight']:.2f}" for member in recipe["mixture"])
        way = f"the student mixed with {weights}"
    logger.info(
        "%s, by %s: about %s new sources to translate, and %s updates.",
        training.title,
        way,
        f"{made_up:,}",
        f"{effort.updates:,}",
    )
