"""Where each batch's soft targets come from: the teacher, the student as it was, and any earlier models."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.corpus import Corpus
from hf_ka.history.records import StageSettings
from hf_ka.losses.chunked import Guidance
from hf_ka.losses.targets import Target
from hf_ka.losses.variants import Mixture, NoiseTarget
from hf_ka.models.memory import input_device, stop_taking_turns
from hf_ka.pairs.taught import Transfer
from hf_ka.soft_targets.alignment import Alignment, align_teacher
from hf_ka.soft_targets.outputs import ModelOutputs, SoftTargets, student_outputs, teacher_outputs
from hf_ka.soft_targets.store import CacheFolder, StoreKind
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.methods import SOURCES, Hold
from hf_ka.trainers.objective import objective_of
from hf_ka.trainers.penalties import FisherPenalty

logger = get_logger(__name__)

# A model whose distributions a term reads. None stands for the student as the stage begins.
FrozenModel = Teacher | None


@dataclass(frozen=True)
class Resources:
    """The frozen models that a training may read beside its teacher."""

    earlier_teachers: Sequence[Teacher] = ()  # oldest first
    earlier_students: Sequence[Teacher] = ()  # those before the one that the stage starts from
    mixture: Mapping[FrozenModel, float] = field(default_factory=dict)  # the weight of each, where `auto` mixes them


def store_folder(args: KATrainingArguments) -> Path:
    return Path(args.store_dir or Path(args.output_dir) / "store").expanduser()


class Supervision:
    """`prepare` does the slow work. `close` frees the teacher and the mapped files.

    `args` must name the transfer and the store: neither may still be auto.
    """

    def __init__(
        self,
        student: PreTrainedModel,
        corpus: Corpus,
        teacher: Teacher | None,
        resources: Resources,
        args: KATrainingArguments,
    ) -> None:
        self._objective = objective_of(args, has_teacher=teacher is not None)
        self.corpus = corpus
        self.weights = self._objective.weights
        self.facts = StageSettings(teacher_weight=self.weights.teacher, store_weight=self.weights.store)
        self.penalty: FisherPenalty | None = None

        self._student = student
        self._teacher = teacher
        self._resources = resources
        self._args = args
        self._store = StoreKind(args.store)
        self._cache = CacheFolder(store_folder(args), lasting=bool(args.store_dir))
        self._live_teachers = ExitStack()
        self._ckd_term: dict[FrozenModel, SoftTargets] = {}
        self._store_term: dict[FrozenModel, SoftTargets] = {}

    def prepare(self) -> None:
        holds_by_fisher = self._objective.method.hold == Hold.FISHER
        ckd_models = []
        if self.weights.teacher:
            ckd_models = list(self._resources.mixture) or self._models(self._objective.method.learn_from)
        store_models = self._models(self._objective.store_from) if self.weights.store and not holds_by_fisher else []

        # T5 overflows in fp16, so only bf16 speeds up the frozen models.
        with torch.autocast(self._args.device.type, torch.bfloat16, enabled=self._args.bf16):
            targets = self._read_in_turn(list(dict.fromkeys(ckd_models + store_models)))
        self._ckd_term = {model: targets[model] for model in ckd_models if model in targets}
        self._store_term = {model: targets[model] for model in store_models if model in targets}

        input_device(self._student)  # it has made room for the others
        if self.weights.store and holds_by_fisher:
            self.penalty = FisherPenalty(self._student, self.corpus, self._args.seed)

    def guidance(self, rows: np.ndarray) -> Guidance:
        """What the tokens of a batch are compared with."""
        teacher, covered = self._joint_target(self._ckd_term, rows, self._objective.inverse_kl)
        previous, _ = self._joint_target(self._store_term, rows, inverse=False)

        sentences = None
        if self.weights.detector.measure == "sentence":
            sentence_of_token = np.repeat(np.arange(len(rows)), self.corpus.labels.lengths[rows])
            sentences = torch.from_numpy(sentence_of_token).to(self._args.device)

        negatives = []
        if self._objective.negatives != "teacher":
            negatives = [NoiseTarget(self._objective.negatives) for _ in range(self._objective.noise_samples)]
        return Guidance(teacher, previous, covered, sentences, negatives)

    def close(self) -> None:
        self._ckd_term = {}
        self._store_term = {}
        self.penalty = None
        self._cache.close()
        self._live_teachers.close()

    def remove_files(self) -> None:
        self._cache.clear()

    def _models(self, source: str) -> list[FrozenModel]:
        """Where a first stage has no earlier teacher, its own stands in."""
        teachers: list[FrozenModel] = [*self._resources.earlier_teachers, self._teacher] if self._teacher else []
        students: list[FrozenModel] = [*self._resources.earlier_students, None]
        chosen = teachers[SOURCES[source].teachers] + students[SOURCES[source].students]
        return chosen or [self._teacher]

    def _read_in_turn(self, wanted: list[FrozenModel]) -> dict[FrozenModel, SoftTargets]:
        """Unless the store is live, each model leaves memory before the next one comes."""
        targets: dict[FrozenModel, SoftTargets] = {}
        for model in wanted:
            with ExitStack() as loaded:
                outputs = self._outputs_of(model, loaded)
                if outputs is not None:
                    targets[model] = self._keep(outputs, loaded, more_to_come=len(wanted) - len(targets) - 1)
                del outputs  # it holds the model
        return targets

    def _keep(self, outputs: ModelOutputs, loaded: ExitStack, more_to_come: int) -> SoftTargets:
        """The model itself stays in memory, or its outputs go to disk."""
        kind = self._store
        self.facts["store"] = kind.value
        if kind == StoreKind.LIVE:
            assert outputs.model is not None
            stop_taking_turns(outputs.model)
            self._live_teachers.push(loaded.pop_all())
            return outputs
        return self._cache.store(outputs, kind, more_to_come)

    def _outputs_of(self, model: FrozenModel, loaded: ExitStack) -> ModelOutputs | None:
        """Loads a teacher onto `loaded`. None if its distributions are not used."""
        device = self._args.device
        if model is None:
            is_live = self._store == StoreKind.LIVE
            input_device(self._student)  # a copy is made where the model is
            student = copy.deepcopy(self._student).requires_grad_(False) if is_live else self._student
            return student_outputs(student, self.corpus, device)

        if model is self._teacher and self._args.transfer == Transfer.SEQUENCE:
            return None

        loaded.enter_context(blamed_on(model))
        with ranks.together():
            teacher = loaded.enter_context(model.loaded(device))
        if not teacher.gives_distributions:
            logger.warning("%s gives no logits, so it is left out of this stage.", model.name)
            return None

        alignment = align_teacher(teacher, self.corpus, self._student)
        if model is self._teacher:
            self._note_coverage(alignment)
        return teacher_outputs(teacher, alignment, device)

    def _note_coverage(self, alignment: Alignment) -> None:
        self.facts["vocabulary"] = "foreign" if alignment.foreign else "same"
        self.facts["coverage"] = alignment.coverage
        self.facts["too_long_for_teacher"] = alignment.too_long
        if alignment.too_long:
            logger.warning("%d pairs exceed the teacher's positions, and are learned without it.", alignment.too_long)

    def _joint_target(
        self, term: dict[FrozenModel, SoftTargets], rows: np.ndarray, inverse: bool
    ) -> tuple[Target | None, Tensor | None]:
        """What a term's models say together, and the tokens that any of them covers."""
        if not term:
            return None, None

        # A live model can fail at any step, in one process of several.
        in_step = ranks.together() if self._store == StoreKind.LIVE else nullcontext()
        targets = []
        with in_step:
            for model, source in term.items():
                with blamed_on(model) if model else nullcontext():
                    targets.append(source.target(rows, inverse))

        covered = torch.stack([source.covered(rows) for source in term.values()])
        if term is self._ckd_term and self._resources.mixture:
            weights = [self._resources.mixture[model] for model in term]
            return Mixture(targets, covered, best=False, weights=weights), covered.any(0)
        return Mixture(targets, covered, best=not self._objective.method.averages), covered.any(0)
