"""The second step of a shrinking: take layers out of the decoder, and teach what is left by the model as it came.

The encoder stays whole. It runs once a sentence, and the decoder once a token (Kasai et al. 2021).
"""

import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.corpus import Corpus, PairOrigin
from hf_ka.evaluation.forcing import mean_loss
from hf_ka.files import remove
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.languages import languages_of
from hf_ka.models.directions import T5_TYPES
from hf_ka.models.layers import decoder_depth, with_decoder_layers
from hf_ka.models.memory import take_turn
from hf_ka.models.states import default_learning_rate
from hf_ka.pairs.cache import TranslationCache
from hf_ka.pairs.made_up import PieceFrequencies
from hf_ka.pairs.taught import PairRequest, with_teacher_pairs
from hf_ka.run.plan import PlannedWork, Speeds, effort_of
from hf_ka.run.recording import FinishedStage, ScoredModel
from hf_ka.run.run import Run, Student
from hf_ka.steps.judging import mean_merit
from hf_ka.steps.prune import judge_smaller
from hf_ka.steps.recipes import for_new_text, unless_set
from hf_ka.steps.rehearsal import Rehearsal
from hf_ka.steps.training import SCRATCH_SIZE, Training, train, without_teacher, workspace_for
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.methods import AUTO

logger = get_logger(__name__)

_DEPTHS = (16, 12, 8, 6, 4, 3, 2, 1)
_MOST_DEPTH_LEFT = 2 / 3  # a smaller saving is not worth a training
_PAIRS_FOR_CHOOSING = 64  # of each training set, on which the layers are measured

_NEW_SOURCES = 2.0  # for each training pair, unlabelled ones included
_WORD_SWAPS = 0.1
_TEACHER_WEIGHT = 0.5  # beside the cross-entropy. More keeps the references from adding what the teacher lacks
_RATE_FACTOR = 2.0  # over fine-tuning: the layers have to take on other work
_RELATIVE_RATE = 0.01  # likewise higher than for fine-tuning


@dataclass
class Distil:
    """A stage for each depth that is tried. Each starts from the one before, which has less to make up for."""

    _pruned: Student | None = None  # with the smaller vocabulary, whether or not that has been kept
    _whole_depth: int = 0

    def is_done(self, run: Run) -> bool:
        return run.history.round.is_finished

    def prepare(self, run: Run) -> None:
        self._pruned = run.student
        self._whole_depth = decoder_depth(run.as_round_began().model.config)

    def cost(self, run: Run, speeds: Speeds) -> list[PlannedWork]:
        depths = open_depths(run.history.stages_of_round, self._whole_depth)
        if not depths:
            return []
        args, corpus = _arguments(run), run.inputs.corpus
        made_up = len(run.inputs.unlabelled or ()) + round(args.splices * len(corpus))
        effort = effort_of(args, corpus, made_up, run.replay_share)
        # Reading a model's distributions costs a third of training it.
        asking = made_up * speeds.translating_a_sentence + effort.pairs * speeds.training_a_pair / 3
        seconds = speeds.training(effort) + speeds.scoring["keep"] + speeds.scoring["test"]

        note = "The run ends at the first depth that loses too much, and shallower ones take less."
        original = run.as_round_began().model.config
        scratch = SCRATCH_SIZE * speeds.weight_bytes
        trainings = [PlannedWork(f"{depth}-layer decoder", seconds, effort.updates, 1, scratch) for depth in depths]
        return [PlannedWork("ask the model as it came", asking, note=note, teacher=original), *trainings]

    def perform(self, run: Run) -> Iterator[FinishedStage]:
        lesson = None
        while depths := open_depths(run.history.stages_of_round, self._whole_depth):
            lesson = lesson or self._lesson(run)
            yield self._stage_of(run, lesson, depths[0])
        ranks.on_first(lambda: remove(_store_of(run)))

    def _lesson(self, run: Run) -> Training:
        """What every candidate learns. The teacher's outputs are stored, so that it is asked only once."""
        assert self._pruned is not None
        args, first = _arguments(run), run.history.stages_of_round[0]
        # Old text is taught like the new: the smaller model has to learn both again.
        parts = run.training_corpus.parts
        parts = [part if part.origin == PairOrigin.GLOSSARY else replace(part, replay_share=0.0) for part in parts]
        corpus = replace(run.training_corpus, parts=parts)

        markers = asdict(args.corpus_settings().markers)
        options = {"name": "the model as it came", "pairs": corpus.pairs, "trust_remote_code": args.trust_remote_code}
        teacher = Teacher.of({"model": str(run.folder.student(first)), **options, **markers})
        if args.method != "finetune":
            request = _request(run, args, corpus)
            cache = TranslationCache(Path(str(args.store_dir)).expanduser())
            student = take_turn(self._pruned.model, args.device)
            corpus, transfer, _ = with_teacher_pairs(corpus, student, teacher, request, cache)
            args = changed(args, transfer=transfer.value)
        return Training(args, corpus, mean_merit, Path(), "", teacher, rehearsal=_rehearsal(run, self._pruned, corpus))

    def _stage_of(self, run: Run, lesson: Training, depth: int) -> FinishedStage:
        started = time.monotonic()
        layers = ranks.on_first(lambda: _best_layers(self._smallest(run), lesson.corpus, depth))
        stage = Stage(run.folder.next_index(), StageKind.DISTIL, Status.KEPT)
        left = run.history.best.settings.get("layers", range(self._whole_depth))
        stage.settings["layers"] = [left[place] for place in layers]
        training = replace(
            lesson,
            workspace=workspace_for(run, lesson.teacher, [layers, lesson.corpus.labels.digest()]),
            title=f"Stage {stage.index}: {stage.label}",
            start=lambda: self._candidate(run, layers),
        )

        trained = train(run, training)
        stage.steps, stage.log = trained.record.steps, trained.record.log
        stage.settings.update({**trained.record.facts, "method": lesson.args.method})
        if trained.dev is None:
            return FinishedStage(replace(stage, status=Status.REFUSED, reason=trained.record.problem))

        scored = judge_smaller(run, stage, trained.model, trained.dev if trained.dev_holds else None)
        stage.reason = f"{stage.reason} {trained.record.problem}".strip()
        stage.seconds = round(time.monotonic() - started, 1)
        return FinishedStage(stage, scored, _control(run, training, stage) if run.args.control else None)

    def _candidate(self, run: Run, layers: Sequence[int]) -> PreTrainedModel:
        """The encoder and its embeddings are frozen, which halves the cost, unless they lack pieces that they need."""
        model = take_turn(with_decoder_layers(self._smallest(run).cpu(), layers), run.args.device)
        if len(layers) < self._whole_depth:
            model.get_encoder().requires_grad_(False)
        return model

    def _smallest(self, run: Run) -> PreTrainedModel:
        """A copy that may be changed."""
        assert self._pruned is not None
        if run.history.best.shrinks:
            return run.take_best()
        return take_turn(copy.deepcopy(self._pruned.model.cpu()), run.args.device)


def open_depths(stages: Sequence[Stage], whole: int) -> list[int]:
    """Those still to try, the deepest first. `whole` is the original depth. A depth that is refused ends the search."""
    depths = [depth for depth in _DEPTHS if depth <= _MOST_DEPTH_LEFT * whole]
    if any(stage.kind == StageKind.PRUNE and stage.status == Status.REFUSED for stage in stages):
        depths.insert(0, whole)  # training may make up for the pieces alone

    tried = [stage for stage in stages if stage.kind == StageKind.DISTIL]
    return depths[len(tried) :] if all(stage.kept for stage in tried) else []


def _best_layers(model: PreTrainedModel, corpus: Corpus, depth: int) -> list[int]:
    """Take out one layer at a time: the one without which the model best predicts the training text."""
    sample = corpus.sample(_PAIRS_FOR_CHOOSING, seed=0)
    layers = list(range(decoder_depth(model.config)))
    while len(layers) > depth:
        choices = [[layer for layer in layers if layer != dropped] for dropped in layers]
        losses = [mean_loss(with_decoder_layers(model, one), sample.sources, sample.labels) for one in choices]
        layers = choices[int(np.nanargmin(losses))]
    return layers


def _arguments(run: Run) -> KATrainingArguments:
    """Those of the training. The user's own settings win."""
    args, corpus, unlabelled = run.args, run.inputs.corpus, len(run.inputs.unlabelled or ())
    config = corpus.parts[0].codec.config
    if args.method == AUTO:
        # Whole distributions regularise enough, and dropout would keep the student from matching them.
        args = unless_set(changed(args, method="kd"), {"teacher_weight": _TEACHER_WEIGHT, "max_dropout": 0.0})
    splices = 0.0 if corpus.stands_in else max(_NEW_SOURCES - unlabelled / len(corpus), 0.0)
    args = unless_set(args, {"splices": splices})

    if not run.lora and args.learning_rate is None:
        # T5's tensors differ widely in size, so that no one rate mends them all.
        if args.relative_rates or config.model_type in T5_TYPES:
            args = changed(args, learning_rate=_RELATIVE_RATE, relative_rates=True)
        else:
            args = changed(args, learning_rate=_RATE_FACTOR * default_learning_rate(config))
    args = for_new_text(args, corpus, unlabelled, memorised=0.0, has_adapters=bool(run.lora))

    store = "compact" if args.store == "auto" and args.divergence == "kl" else args.store
    return changed(args, store=store, store_dir=args.store_dir or str(_store_of(run)))


def _store_of(run: Run) -> Path:
    """It must outlast each stage's scratch folder, and go when the run forgets its text."""
    return run.folder.replay / "teacher"


def _request(run: Run, args: KATrainingArguments, corpus: Corpus) -> PairRequest:
    unlabelled, pairs = run.inputs.unlabelled, corpus.pairs
    if unlabelled:
        pairs = [pair for pair in pairs if languages_of(pair)[0] == languages_of(run.texts.taught_pairs[0])[0]]
    held_out = run.texts.held_out
    return PairRequest(args.transfer, args.splices, args.max_train_length, unlabelled, pairs, held_out, _WORD_SWAPS)


def _rehearsal(run: Run, pruned: Student, corpus: Corpus) -> Rehearsal | None:
    """Sources drawn from the tokenizer stand in for what is guarded and has no training text."""
    guarded = [*run.inputs.of_split("keep").values()]
    guarded += [dev for dev in run.inputs.of_split("dev").values() if dev.direction.pair not in corpus.pairs]
    directions = list(dict.fromkeys(one.direction for one in guarded))
    if not directions or run.args.method == "finetune":
        return None
    taught = [direction for direction in directions if direction.pair in corpus.pairs]
    others = [direction for direction in directions if direction not in taught]
    return Rehearsal(run, run.as_round_began(), PieceFrequencies(*pruned), taught, others)


def _control(run: Run, training: Training, stage: Stage) -> ScoredModel:
    """The same layers and as many steps, on the user's pairs and without the teacher."""
    budget = stage.settings["max_tokens"]
    args = changed(without_teacher(training.args), max_tokens=budget, max_steps=stage.steps, splices=0.0)
    args = changed(args, max_dropout=run.args.max_dropout, patience=stage.steps)
    control = replace(training, args=args, corpus=run.training_corpus, title=f"{training.title}, control")
    trained = train(run, replace(control, teacher=None, rehearsal=None, part="control"))
    return ScoredModel(trained.model, run.inputs.sets, {}, trained.record.steps)
