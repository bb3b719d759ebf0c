"""`method="auto"`: choose a recipe by a short trial of each."""

from dataclasses import replace

from hf_ka.distillation.objective import Transfer
from hf_ka.history.records import StageSettings
from hf_ka.stages.candidates.protocol import StagePlan
from hf_ka.stages.examination import Findings
from hf_ka.stages.recipes import Recipe, TeacherProfile, recipes_for, winner
from hf_ka.stages.training import train
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import changed

logger = get_logger(__name__)


def choose_recipe(plan: StagePlan, findings: Findings) -> tuple[StagePlan, StageSettings]:
    """The plan with the settings of the recipe that wins, and a record of the choice."""
    # The trials and the stage share their stores, their translations and their alignment.
    args = plan.training.args
    args = changed(args, store_dir=args.store_dir or str(plan.training.workspace / "shared"))
    resources = replace(plan.training.resources, plans={})
    plan = replace(plan, training=replace(plan.training, resources=resources))

    screening = findings.screening
    profile = TeacherProfile(
        ahead=findings.leads == screening.pairs,
        gives_distributions=screening.transfer != Transfer.SEQUENCE,
        relative_size=findings.relative_size,
    )
    unlabelled = len(resources.unlabelled) if resources.unlabelled and resources.trusted_pairs else 0
    recipes = recipes_for(profile, args, plan.context.inputs.corpus, unlabelled)

    gains = _trial_gains(plan, recipes) if len(recipes) > 1 else {}
    best = winner(recipes, gains)
    logger.info("Learning from %s by the recipe: %s.", screening.teacher, best.name)

    choice = StageSettings(recipe=best.name, trials=gains, splices=best.args.splices)
    return replace(plan, training=replace(plan.training, args=best.args), trials=len(gains)), choice


def _trial_gains(plan: StagePlan, recipes: list[Recipe]) -> dict[str, float]:
    gains = {}
    for number, recipe in enumerate(recipes, 1):
        dev = train(plan.context, plan.training.beside(f"trial-{number}", recipe.trial)).dev
        if dev is not None:
            gains[recipe.name] = plan.guard.gain(dev.scores.by_set())
    return gains
