"""The small frozen values that the layers below get in place of the whole `KATrainingArguments`."""

from pathlib import Path

from transformers import PreTrainedModel

from hf_ka.corpus.building import CorpusSettings
from hf_ka.corpus.corpus import Corpus
from hf_ka.distillation.methods import AUTO, DETECTORS, METHODS, Method
from hf_ka.distillation.objective import Objective, Transfer, choose_store
from hf_ka.distillation.supervision import SupervisionSettings
from hf_ka.distillation.transfer import TransferSettings
from hf_ka.languages import pair_name
from hf_ka.losses.weights import SCHEDULES, Detector, Weights
from hf_ka.models.codec import Markers
from hf_ka.models.states import default_learning_rate
from hf_ka.soft_targets.store import StoreKind
from hf_ka.trainers.arguments import KATrainingArguments

_LORA_LEARNING_RATE = 1e-3


def corpus_settings(args: KATrainingArguments) -> CorpusSettings:
    pair = None
    if args.source_lang is not None and args.target_lang is not None:
        pair = pair_name(args.source_lang, args.target_lang)
    return CorpusSettings(pair, Markers(args.prefix, args.source_code, args.target_code), args.max_train_length)


def wanted_transfer(args: KATrainingArguments) -> Transfer | None:
    return None if args.transfer == "auto" else Transfer(args.transfer)


def objective_of(args: KATrainingArguments, has_teacher: bool) -> Objective:
    method = _method(args, has_teacher)

    teacher_weight = args.teacher_weight
    if teacher_weight is None:
        teacher_weight = SCHEDULES[args.lambda_schedule](args.accepted_teachers or 0)
    store_weight = args.store_weight
    if store_weight is None:
        store_weight = 1 - teacher_weight if method.hold else 0.0

    weights = Weights(
        teacher=teacher_weight if method.teacher else 0.0,
        store=store_weight,
        alpha=args.alpha,
        k_a=args.k_a,
        k_b=args.k_b,
        label_smoothing=args.label_smoothing_factor,
        detector=Detector(*DETECTORS[method.detector]),
    )
    inverse_kl = args.divergence == "inverse-kl"
    return Objective(method, weights, args.store_from, inverse_kl, args.negatives, args.noise_samples)


def _method(args: KATrainingArguments, has_teacher: bool) -> Method:
    """The method's row, with the variants that the user asked for."""
    if not has_teacher:
        method = METHODS["finetune"]
    elif args.method == AUTO:  # until a recipe is chosen
        method = METHODS["ckd"]
    else:
        method = METHODS[args.method]
    return method._replace(detector=args.detector or method.detector, learn_from=args.learn_from or method.learn_from)


def store_kind(args: KATrainingArguments, corpus: Corpus, epochs: float) -> StoreKind:
    if args.store != "auto":
        return StoreKind(args.store)
    return choose_store(objective_of(args, has_teacher=True), corpus, epochs)


def supervision_settings(args: KATrainingArguments, objective: Objective, store: StoreKind) -> SupervisionSettings:
    return SupervisionSettings(
        objective=objective,
        transfer=TransferSettings(wanted_transfer(args), args.splices, args.max_train_length),
        store=store,
        cache_path=Path(args.store_dir or Path(args.output_dir) / "store").expanduser(),
        cache_lasts=bool(args.store_dir),
        device=args.device,
        bf16=args.bf16,
        seed=args.seed,
    )


def learning_rate(args: KATrainingArguments, model: PreTrainedModel) -> float:
    if args.learning_rate is not None:
        return args.learning_rate
    rate = default_learning_rate(model.config)
    return max(rate, _LORA_LEARNING_RATE) if hasattr(model, "peft_config") else rate
