"""The loss that one training minimises, and where the distributions that it reads are kept."""

from dataclasses import dataclass

from hf_ka.corpus.corpus import Corpus
from hf_ka.losses.weights import SCHEDULES, Detector, Weights
from hf_ka.soft_targets.store import COMPACT_BYTES, StoreKind
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.methods import AUTO, DETECTORS, METHODS, Method

_LARGEST_AUTO_STORE = 500e9  # bytes


@dataclass(frozen=True)
class Objective:
    method: Method
    weights: Weights
    store_from: str  # the models of the store term, as a key of SOURCES
    inverse_kl: bool
    negatives: str
    noise_samples: int

    @property
    def reads_earlier_models(self) -> bool:
        """Whether it needs more than the stage's own teacher and the student that the stage starts from."""
        return self.method.learn_from != "teacher" or self.store_from != "student"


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


def choose_store(args: KATrainingArguments, corpus: Corpus, epochs: float) -> StoreKind:
    if args.store != "auto":
        return StoreKind(args.store)
    objective = objective_of(args, has_teacher=True)
    fits_the_disk = 2 * COMPACT_BYTES * int(corpus.labels.lengths.sum()) <= _LARGEST_AUTO_STORE

    # A live model stays in memory beside the training. A GPU has no room for that, and nothing has for many.
    if objective.reads_earlier_models or (args.device.type != "cpu" and fits_the_disk):
        return StoreKind.EXACT if objective.inverse_kl else StoreKind.COMPACT
    return StoreKind.COMPACT if epochs > 1 and fits_the_disk and not objective.inverse_kl else StoreKind.LIVE
