"""`KATrainer`: one stage of knowledge accumulation."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from accelerate import AutocastKwargs
from torch import Tensor
from torch.utils.data import DataLoader
from transformers import PreTrainedModel, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_utils import TrainOutput
from transformers.utils import ModelOutput

from hf_ka import ranks
from hf_ka.corpus.batching import Batches
from hf_ka.corpus.building import build_corpus
from hf_ka.corpus.corpus import Corpus
from hf_ka.errors import HfKaError
from hf_ka.history.origin import carry
from hf_ka.history.records import LogEntry, StageSettings
from hf_ka.losses.chunked import TERMS, chunked_loss
from hf_ka.models.codec import IGNORE
from hf_ka.models.loading import ModelSource, TokenizerSource, freeze_positions, model_and_tokenizer, weights_digest
from hf_ka.models.memory import advising_on_memory, making_room
from hf_ka.models.states import default_learning_rate, dropout_capped, final_states, output_head
from hf_ka.pairs.cache import TranslationCache
from hf_ka.pairs.taught import PairRequest, TaughtCorpus, with_teacher_pairs
from hf_ka.teachers.teacher import Teacher, TeacherSource, teacher_list
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import NO_DEEPSPEED, KATrainingArguments, changed, own_copy
from hf_ka.trainers.bookkeeping import Bookkeeping
from hf_ka.trainers.checkpoints import Seal, find_checkpoint, read_state
from hf_ka.trainers.collator import Collator, ScriptCollator, only_pads
from hf_ka.trainers.defaults import is_set
from hf_ka.trainers.evaluating import TrainerData
from hf_ka.trainers.fitting import Batch, FittingTrainer
from hf_ka.trainers.methods import AUTO, Hold
from hf_ka.trainers.objective import Objective, choose_store, objective_of
from hf_ka.trainers.penalties import BiasCorrection
from hf_ka.trainers.relative_rates import make_rates_relative
from hf_ka.trainers.streams import fixed_rows, rows_for_training
from hf_ka.trainers.supervision import Resources, Supervision, store_folder

logger = get_logger(__name__)
MODEL_INPUTS = ("input_ids", "attention_mask", "decoder_input_ids")


class KATrainer(FittingTrainer):
    """A `Seq2SeqTrainer` that learns from `teacher` where it is better, and holds on to what `model` knew.

    Args:
        model: The student as the stage begins, also when resuming: the store is made from it.
        args: `KATrainingArguments`, or a script's stock arguments.
        data_collator: A script's own. It may change the sources, and may only pad the labels.
        train_dataset: Text (anything that `load_parallel` reads, or a mapping of such by pair), or tokenised rows.
            Of an `IterableDataset`, the rows that `max_steps` needs are read at once.
        eval_dataset: Likewise.
        processing_class: The tokenizer, if it cannot be found from the model.
        teacher: A Hub id, a folder, a model or a `Teacher`, or for `method="ensemble"` a list of them. Without one
            this is plain fine-tuning.

    Example:
        >>> args = KATrainingArguments("stage", source_lang="en", target_lang="de")
        >>> trainer = KATrainer(model, args, train_dataset="data/train", teacher="google-t5/t5-base")
        >>> trainer.train()
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        args: TrainingArguments | None = None,
        data_collator: ScriptCollator | None = None,
        train_dataset: TrainerData | Corpus | None = None,
        eval_dataset: TrainerData | None = None,
        processing_class: TokenizerSource | None = None,
        *more: object,
        teacher: TeacherSource | Iterable[TeacherSource] | None = None,
        **kwargs: object,
    ) -> None:
        args = own_copy(args)
        args.method = args.method if is_set(args.method) else "ckd"
        args.check_options()
        if kwargs.get("compute_loss_func"):
            raise HfKaError("KATrainer has its own loss, so it cannot take compute_loss_func.")
        teachers = _teachers_of_one_stage(teacher, args)

        processing_class = processing_class or getattr(data_collator, "tokenizer", None)
        if isinstance(model, str | os.PathLike):
            model, processing_class = model_and_tokenizer(model, processing_class, args.trust_remote_code)
        if isinstance(train_dataset, Path):
            train_dataset = str(train_dataset)  # the Trainer insists on a length

        args._by_tokens = not args.per_device_train_batch_size
        args.per_device_train_batch_size = args.per_device_train_batch_size or 1
        if args.n_gpu > 1:
            logger.warning("Training on one GPU. To use all, start the script with torchrun or accelerate launch.")
            args._n_gpu = 1
        train_dataset = fixed_rows(train_dataset, rows_for_training(args))

        assert model is None or isinstance(model, torch.nn.Module)
        super().__init__(model, args, data_collator, train_dataset, eval_dataset, processing_class, *more, **kwargs)
        if self.is_deepspeed_enabled:
            raise HfKaError(NO_DEEPSPEED)
        _make_trainable(self.model)
        if args.learning_rate is None:
            has_adapters = hasattr(self.model, "peft_config")
            args.learning_rate = default_learning_rate(self.model.config, has_adapters, args.relative_rates)

        self.teacher = teachers[-1] if teachers else None
        self.resources = Resources(earlier_teachers=teachers[:-1])
        self.loss_is_scaled_for_ga = True
        self.may_leave_half_precision = False  # where a run has chosen it, and not the user
        self._script_collator = None if only_pads(data_collator) else data_collator
        # Both are set only while it trains.
        self._supervision: Supervision | None = None
        self._books: Bookkeeping | None = None

    def compute_loss(
        self,
        model: PreTrainedModel,
        inputs: Mapping[str, Tensor],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, ModelOutput]:
        """Eq. 10, `CE + w * CKD + (1 - w) * KL(store || student)`, as a mean over the target tokens of the update."""
        if "rows" not in inputs or self._supervision is None or self._books is None:  # an evaluation
            outputs = model(**{name: value for name, value in inputs.items() if name != "rows"})
            return (outputs.loss, outputs) if return_outputs else outputs.loss

        guidance = self._supervision.guidance(np.asarray(inputs["rows"]))
        is_token = inputs["labels"] != IGNORE
        gold = inputs["labels"][is_token]
        with self.accelerator.autocast():
            hidden = final_states(model, self.bare(model), **{name: inputs[name] for name in MODEL_INPUTS})[is_token]
            head = output_head(self.bare(model))
            total, terms = chunked_loss(hidden, head, gold, guidance, self._supervision.weights)
        self.freeze_rows_of(head.weight)

        if self._supervision.penalty is not None:  # EWC's, in the store's place; `training_step` adds its gradient
            terms[TERMS.index("store")] = self._supervision.penalty()
        self._books.count(terms)

        # DDP averages gradients over processes, and the count is already over all of them.
        assert num_items_in_batch is not None
        return total / num_items_in_batch * self.accelerator.num_processes

    @advising_on_memory()
    def train(
        self, resume_from_checkpoint: str | Path | bool | None = None, trial: object = None, **kwargs: object
    ) -> TrainOutput:
        """Train one stage.

        Args:
            resume_from_checkpoint: A checkpoint's folder, or True for the newest whole one in `args.output_dir`.
            trial: As in the stock class.

        Returns:
            The steps and the training loss, as in the stock class.

        Example:
            >>> trainer.train(resume_from_checkpoint=True)
        """
        if self.model_init is not None:
            self.start_afresh(trial)
            _make_trainable(self.model)

        checkpoint = None
        resumed = Seal()
        if resume_from_checkpoint:
            output_dir = Path(self.args.output_dir)
            checkpoint, resumed = ranks.on_first(lambda: find_checkpoint(resume_from_checkpoint, output_dir))

        corpus = self._corpus()
        self.trained_codecs = [part.codec for part in corpus.parts]
        objective = self._objective()
        seal = self._plan(corpus, objective, resumed)
        self.stage_facts = resumed.get("facts", StageSettings())

        if checkpoint is not None and 0 < self.args.max_steps <= read_state(checkpoint)["global_step"]:
            output = self._restore(checkpoint)  # the stock Trainer would take one more step
        else:
            with self._supervised(corpus, objective, seal, trial), dropout_capped(self.model, self.args.max_dropout):
                set_seed(self.args.seed)
                with self.fitted():
                    output = self.train_without_model_init(str(checkpoint) if checkpoint else None, trial, **kwargs)

        carry(self.model, self.history())
        return output

    def create_optimizer(self, model: torch.nn.Module | None = None) -> torch.optim.Optimizer:
        is_new = self.optimizer is None
        optimizer: torch.optim.Optimizer = super().create_optimizer(model)
        if is_new and self.args.relative_rates:
            make_rates_relative(optimizer)
        return optimizer

    def _objective(self) -> Objective:
        if self.args.accepted_teachers is None:
            self.args.accepted_teachers = self.origin.history.accepted_teachers() if self.teacher else 0
        objective = objective_of(self.args, has_teacher=self.teacher is not None)
        if self.is_sharded and (objective.method.corrects_bias or objective.method.hold == Hold.FISHER):
            raise HfKaError(f"{self.args.method} reads whole weights at every step. Leave out fsdp, or take ckd.")
        return objective

    def _plan(self, corpus: Corpus, objective: Objective, resumed: Seal) -> Seal:
        """Make sure that a resumed training is the one that was stopped, and choose the store."""
        args = self.args
        seal: Seal = {
            "student": weights_digest(self.model) if objective.weights.store else None,
            "teacher": [self.teacher.content() or self.teacher.name, self.teacher.options()] if self.teacher else None,
            "training data": corpus.sources.digest() + corpus.labels.digest(),
            "sharding": args.world_size if self.is_sharded else None,
        }
        changes = [name for name, value in seal.items() if resumed.get(name, value) != value]
        if changes:
            raise HfKaError(
                f"The {' and the '.join(changes)} changed since the checkpoint was saved. Build the trainer as at "
                "the start of the stage, with the student as it was then, or train in a new folder."
            )

        batches = len(self._batches(corpus))
        epochs = args.epochs(batches)
        if 0 < args.logging_steps < 1:  # the Trainer would see a changed setting in it on resuming
            args.logging_steps = math.ceil(args.logging_steps * epochs * (batches / args.gradient_accumulation_steps))

        keeps_its_store = "store" in resumed and args.store == "auto"
        seal["store"] = resumed["store"] if keeps_its_store else choose_store(args, corpus, epochs).value
        seal["unlogged"] = resumed.get("unlogged", {})
        seal["discarded"] = resumed.get("discarded", 0)
        return seal

    @contextmanager
    def _supervised(self, corpus: Corpus, objective: Objective, seal: Seal, trial: object) -> Iterator[None]:
        """Within the block the soft targets are ready, and our callbacks are in place."""
        args = changed(self.args, store=seal["store"])
        facts = StageSettings()
        if self.teacher is not None:
            with making_room(self.model):
                corpus, transfer, counts = self._with_teacher_pairs(corpus, self.teacher)
            args.transfer = facts["transfer"] = transfer.value
            if counts:
                facts["translations"] = counts

        supervision = Supervision(self.model, corpus, self.teacher, self.resources, args)
        callbacks: list[TrainerCallback] = [BiasCorrection(self.model)] if objective.method.corrects_bias else []
        if self.accelerator.scaler is not None and not self.args.max_grad_norm > 0:
            self.args.max_grad_norm = float("inf")  # clipping unscales, which a discarded update needs

        try:
            with making_room(self.model):
                supervision.prepare()
            if supervision.facts.get("vocabulary") == "foreign":
                percent = 100 * supervision.facts["coverage"]
                logger.info("The teacher has another vocabulary, which covers %.1f%% of the tokens.", percent)
            self.stage_facts = {**supervision.facts, **facts}
            self.stage_facts["learning_rate"] = self.args.learning_rate
            self.stage_facts["too_long"] = supervision.corpus.too_long

            min_ratio = self.args.min_ratio if objective.weights.detector.gates else 0.0
            folder = Path(self._get_output_dir(trial))
            books = Bookkeeping(self.accelerator, min_ratio, {**seal, "facts": self.stage_facts}, folder)
            books.on_first_overflow = self._go_on_in_float32 if self.may_leave_half_precision else None
            callbacks.append(books)
            self.callback_handler.callbacks += callbacks
            self._supervision = supervision
            self._books = books

            yield
            self.stage_facts["discarded_updates"] = books.discarded
        finally:
            supervision.close()
            for callback in callbacks:
                self.pop_callback(callback)
            self._supervision = None
            self._books = None
            self.callback_handler.train_dataloader = None
        ranks.on_first(supervision.remove_files)

    def _go_on_in_float32(self) -> None:
        logger.warning("The loss is not finite in half precision, so this training goes on in float32.")
        self.accelerator.autocast_handler = AutocastKwargs(enabled=False)
        self.model.forward = getattr(self.model, "_original_forward", self.model.forward)

    def _with_teacher_pairs(self, corpus: Corpus, teacher: Teacher) -> TaughtCorpus:
        """In a run these are made before the trainer is. A script has only the trainer to make them."""
        args = self.args
        request = PairRequest(args.transfer, args.splices, args.max_train_length)
        with torch.autocast(args.device.type, torch.bfloat16, enabled=args.bf16):
            return with_teacher_pairs(corpus, self.model, teacher, request, TranslationCache(store_folder(args)))

    def _restore(self, checkpoint: Path) -> TrainOutput:
        self.state = self.state.load_from_json(str(checkpoint / "trainer_state.json"))
        best = self.state.best_model_checkpoint if self.args.load_best_model_at_end else None
        self._load_from_checkpoint(best or str(checkpoint))
        return TrainOutput(self.state.global_step, 0.0, {})

    def _corpus(self) -> Corpus:
        if self._supervision is not None:
            return self._supervision.corpus
        if self.train_dataset is None:
            raise HfKaError("Training needs a train_dataset.")
        reading = self.args.corpus_settings()
        return build_corpus(self.train_dataset, self.model.config, self.processing_class, reading)

    def _batches(self, corpus: Corpus) -> Batches:
        args = self.args
        return Batches(
            corpus.sources.lengths,
            corpus.labels.lengths,
            corpus.groups_of_rows(),
            budget=args.max_tokens,
            size=None if args._by_tokens else self._train_batch_size,
            temperature=args.sampling_temperature,
            shares=corpus.replay_shares(),
            seed=args.seed if args.data_seed is None else args.data_seed,
            rank=args.process_index,
            world=args.world_size,
            drop_last=args.dataloader_drop_last,
        )

    def get_train_dataloader(self) -> DataLoader:
        corpus = self._corpus()
        batches = self._batches(corpus)
        if self._books is not None:
            self._books.batches = batches
            self.stage_facts["max_tokens"] = batches.budget
            self.stage_facts["batches_an_epoch"] = len(batches)

        collator = Collator(corpus, self.model.config, self._script_collator)
        # Padding a batch is too cheap for workers. A generator of its own keeps the loader off dropout's.
        return DataLoader(corpus, batch_sampler=batches, collate_fn=collator, generator=torch.Generator())  # type: ignore[arg-type]

    def _get_num_items_in_batch(self, batch_samples: list[Mapping[str, Tensor]], device: torch.device) -> Tensor:
        tokens = sum(int((batch["labels"] != IGNORE).sum()) for batch in batch_samples)
        return self.accelerator.reduce(torch.tensor(tokens, device=device), "sum")

    def start_update_again(self, model: PreTrainedModel) -> None:
        super().start_update_again(model)
        assert self._books is not None
        self._books.forget_update()

    def training_step(self, model: PreTrainedModel, inputs: Batch, num_items_in_batch: Tensor | None = None) -> Tensor:
        loss = super().training_step(model, inputs, num_items_in_batch)
        supervision = self._supervision
        if supervision is not None and supervision.penalty is not None and self.accelerator.sync_gradients:
            loss_scale = self.accelerator.scaler.get_scale() if self.accelerator.scaler else 1.0
            supervision.penalty.add_gradient(supervision.weights.store * loss_scale)
        return loss

    def log(self, logs: LogEntry, start_time: float | None = None) -> None:
        if "loss" in logs and self._books is not None and self._supervision is not None:
            logs |= self._books.take_logs(self._supervision.weights)
        super().log(logs, start_time)


def _teachers_of_one_stage(
    given: TeacherSource | Iterable[TeacherSource] | None, args: KATrainingArguments
) -> list[Teacher]:
    """Refuses what only the stage loop can do."""
    if args.method == AUTO or args.control:
        raise HfKaError("method=auto and control train several times and compare on dev. Use `accumulate`.")
    if args.lora_rank:
        raise HfKaError("lora_rank is for `accumulate`. Give KATrainer a model from peft's get_peft_model.")
    if not objective_of(args, has_teacher=True).method.teacher:
        return []

    teachers = teacher_list(given, args.trust_remote_code)
    if len(teachers) > 1 and objective_of(args, has_teacher=True).method.learn_from == "teacher":
        raise HfKaError("KATrainer learns from one teacher. For several, use `accumulate`, or method=ensemble.")
    return teachers


def _make_trainable(model: PreTrainedModel) -> PreTrainedModel:
    freeze_positions(model)
    output_head(model)  # refuses a head that the loss cannot read
    if any(parameter.requires_grad and parameter.dtype == torch.float16 for parameter in model.parameters()):
        logger.warning("The student's float16 weights are cast to float32: they would go non-finite under AdamW.")
        model.float()
    return model
