"""The small frozen values that a workflow hands to its stages, in place of the whole `KATrainingArguments`."""

from typing import cast

from hf_ka.distillation.methods import AUTO
from hf_ka.files import JsonObject
from hf_ka.history.history import History
from hf_ka.losses.weights import Weights
from hf_ka.stages.checks.protocol import GuardSettings
from hf_ka.stages.examination import ExaminationSettings
from hf_ka.stages.screening.screener import ScreeningSettings
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import CHOSEN_BY_AUTO, OBEYED, KATrainingArguments, changed
from hf_ka.trainers.defaults import is_set
from hf_ka.trainers.settings import corpus_settings, wanted_transfer
from hf_ka.workflows.protection import ProtectionSettings
from hf_ka.workflows.result import HubSettings

logger = get_logger(__name__)


def with_method(args: KATrainingArguments, stored: History) -> KATrainingArguments:
    """A run's arguments, with its method named. A stored run keeps its own."""
    settings = cast(JsonObject, stored.setup["settings"]) if stored.stages else {}
    if not is_set(args.method):
        args = changed(args, method=settings.get("method") or _default_method(args))
    args.check_options()

    if settings and OBEYED not in settings:  # its release could not tell a default from the same value given
        defaults = {name: getattr(KATrainingArguments, name) for name in CHOSEN_BY_AUTO}
        args = changed(args, **{name: value for name, value in defaults.items() if getattr(args, name) == value})
    return args


def _default_method(args: KATrainingArguments) -> str:
    of_ckd = args.settings_of_ckd()
    if not of_ckd:
        return AUTO
    logger.info("The method is ckd, since you have set %s.", ", ".join(of_ckd))
    return "ckd"


def guard_settings(args: KATrainingArguments) -> GuardSettings:
    return GuardSettings(enabled=args.guard, delta=args.delta, tolerance=args.tolerance)


def screening_settings(args: KATrainingArguments) -> ScreeningSettings:
    return ScreeningSettings(
        size=args.screen_size,
        seed=args.seed,
        transfer=wanted_transfer(args),
        min_ratio=args.min_ratio,
        mixes=args.method == AUTO,
        quality=args.quality(),
        max_length=args.generation_max_length,
    )


def examination_settings(args: KATrainingArguments, has_unlabelled: bool, first_rules: bool) -> ExaminationSettings:
    translates_without_references = has_unlabelled or args.splices > 0
    return ExaminationSettings(
        screening=screening_settings(args),
        gate=Weights(alpha=args.alpha, k_b=args.k_b),
        skips_the_student=args.guard and not first_rules,
        needs_leads=args.method == AUTO or (args.guard and translates_without_references),
    )


def protection_settings(args: KATrainingArguments, first_rules: bool) -> ProtectionSettings:
    return ProtectionSettings(
        share=0.0 if first_rules else args.replay_share,
        by_default=args.guard,
        markers=corpus_settings(args).markers,
        seed=args.seed,
        max_length=args.max_train_length,
    )


def hub_settings(args: KATrainingArguments) -> HubSettings:
    return HubSettings(
        push_each_stage=args.push_to_hub,
        repo_id=args.hub_model_id,
        token=args.hub_token,
        private=args.hub_private_repo,
        revision=args.hub_revision,
        force=args.force,
    )
