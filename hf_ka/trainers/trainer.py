"""`KATrainer`: one stage of knowledge accumulation."""

import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import DataCollatorForSeq2Seq, set_seed
from transformers.trainer_utils import TrainOutput

from hf_ka import ranks
from hf_ka.corpus.batching import Batches
from hf_ka.errors import HfKaError
from hf_ka.history.origin import carry
from hf_ka.losses.chunked import TERMS, chunked_loss
from hf_ka.models.codec import IGNORE
from hf_ka.models.loading import freeze_positions, model_and_tokenizer, weights_digest
from hf_ka.models.states import dropout_capped, final_states, output_head
from hf_ka.trainers.arguments import SHARDING, learning_rate, own_copy
from hf_ka.trainers.bookkeeping import Bookkeeping
from hf_ka.trainers.checkpoints import find_checkpoint
from hf_ka.trainers.collator import Collator
from hf_ka.trainers.corpus import Corpus, build_corpus
from hf_ka.trainers.inputs import teacher_list
from hf_ka.trainers.lineage import single_stage_history
from hf_ka.trainers.methods import AUTO, METHODS, SOURCES
from hf_ka.trainers.penalties import BiasCorrection
from hf_ka.trainers.teaching import Extras, Teaching, choose_store, method_of
from hf_ka.trainers.translation_trainer import TranslationTrainer

logger = logging.getLogger(__name__)


class KATrainer(TranslationTrainer):
    """A `Seq2SeqTrainer` that learns from `teacher` where it is better, and holds on to what `model` knew.

    `teacher` is a Hub id, a folder, a model or a `Teacher`, or for `method="ensemble"` a list of them. Without one
    this is plain fine-tuning. The datasets are text (anything `load_parallel` reads, or a mapping of such by pair) or
    already tokenised. `model` must be the student as the stage begins, also when resuming: the store is made from it.
    """

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        *more: Any,
        teacher: Any = None,
        **kwargs: Any,
    ) -> None:
        args = own_copy(args)
        if kwargs.get("compute_loss_func"):
            raise HfKaError("KATrainer has its own loss, so it cannot take compute_loss_func.")
        if args.method == AUTO or args.control:
            raise HfKaError("method=auto and control train several times and compare on dev. Use `accumulate`.")
        if args.lora_rank:
            raise HfKaError("lora_rank is for `accumulate`. Give KATrainer a model from peft's get_peft_model.")
        teachers = teacher_list(teacher, args) if METHODS[args.method].teacher else []
        if len(teachers) > 1 and SOURCES[method_of(args, True).learn_from] == SOURCES["teacher"]:
            raise HfKaError("KATrainer learns from one teacher. For several, use `accumulate`, or method=ensemble.")
        processing_class = processing_class or getattr(data_collator, "tokenizer", None)
        if isinstance(model, str | Path):
            model, processing_class = model_and_tokenizer(model, processing_class, args.trust_remote_code)
        if isinstance(train_dataset, Path):
            train_dataset = str(train_dataset)  # the Trainer insists on a length
        self._batch_size = args.per_device_train_batch_size
        args.per_device_train_batch_size, args._by_tokens = self._batch_size or 1, not self._batch_size
        if args.n_gpu > 1:
            logger.warning("Training on one GPU. To use all, start the script with torchrun or accelerate launch.")
            args._n_gpu = 1
        super().__init__(model, args, data_collator, train_dataset, eval_dataset, processing_class, *more, **kwargs)
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            raise HfKaError(SHARDING)
        _make_trainable(self.model)
        args.learning_rate = learning_rate(args, self.model)
        self.teacher, self.extras = teachers[-1] if teachers else None, Extras(teachers=teachers[:-1])
        self.loss_is_scaled_for_ga = True
        stock = data_collator is None or type(data_collator) is DataCollatorForSeq2Seq
        self._custom_collator = None if stock else data_collator
        self._teaching: Teaching | None = None
        self._books: Bookkeeping | None = None

    def _corpus(self) -> Corpus:
        if self.train_dataset is None:
            raise HfKaError("Training needs a train_dataset.")
        if self._teaching is not None:
            return self._teaching.corpus
        return build_corpus(self.train_dataset, self.model.config, self.processing_class, self.args)

    def _batches(self, corpus: Corpus) -> Batches:
        args = self.args
        return Batches(
            corpus.sources.lengths,
            corpus.labels.lengths,
            corpus.pair_of_rows(),
            budget=args.max_tokens,
            size=self._batch_size and self._train_batch_size,
            temperature=args.sampling_temperature,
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
            self.stage_facts |= {"max_tokens": batches.budget, "batches_an_epoch": len(batches)}
        collator = Collator(corpus, self.model.config, self._custom_collator)
        # Padding a batch is too cheap for workers. A generator of its own keeps the loader off dropout's.
        return DataLoader(corpus, batch_sampler=batches, collate_fn=collator, generator=torch.Generator())  # type: ignore[arg-type]

    def _get_num_items_in_batch(self, batch_samples: list[Any], device: torch.device) -> torch.Tensor:
        tokens = torch.tensor(sum(int((batch["labels"] != IGNORE).sum()) for batch in batch_samples), device=device)
        return self.accelerator.reduce(tokens, "sum")

    def compute_loss(
        self, model: Any, inputs: Mapping[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Eq. 10, `CE + w * CKD + (1 - w) * KL(store || student)`, as a mean over the target tokens of the update."""
        if "rows" not in inputs or self._teaching is None or self._books is None:
            outputs = model(**{name: value for name, value in inputs.items() if name != "rows"})
            return (outputs.loss, outputs) if return_outputs else outputs.loss
        labels = inputs["labels"]
        counted = labels != IGNORE
        guidance = self._teaching.guidance(inputs["rows"])
        ids = {name: inputs[name] for name in ("input_ids", "attention_mask", "decoder_input_ids")}
        hidden = final_states(model, self.model, **ids)[counted]
        with self.accelerator.autocast():
            total, terms = chunked_loss(
                hidden, output_head(self.model), labels[counted], guidance, self._teaching.weights
            )
        if self._teaching.penalty is not None:  # EWC's, in the store's place; `training_step` adds its gradient
            terms[TERMS.index("store")] = self._teaching.penalty()
        self._books.count(terms)
        # DDP averages gradients over processes, and the count is already over all of them.
        return total / num_items_in_batch * self.accelerator.num_processes

    def training_step(self, *more: Any, **kwargs: Any) -> torch.Tensor:
        loss = super().training_step(*more, **kwargs)
        if self._teaching is not None and self._teaching.penalty is not None and self.accelerator.sync_gradients:
            scale = self.accelerator.scaler.get_scale() if self.accelerator.scaler else 1.0
            self._teaching.penalty.add_gradient(self._teaching.weights.store * scale)
        return loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and self._books is not None and self._teaching is not None:
            logs |= self._books.take_logs(self._teaching.weights)
        super().log(logs, start_time)

    def train(self, resume_from_checkpoint: Any = None, trial: Any = None, **kwargs: Any) -> TrainOutput:
        if self.model_init is not None:
            set_seed(self.args.seed)
            self.model_wrapped = self.model = _make_trainable(self.call_model_init(trial).to(self.args.device))
        checkpoint, resumed = None, {}
        if resume_from_checkpoint:
            found = ranks.on_first(lambda: find_checkpoint(resume_from_checkpoint, Path(self.args.output_dir)))
            checkpoint, resumed = str(found[0]), found[1]
        teaching, record = self._begin(resumed)
        callbacks: list[Any] = [BiasCorrection(self.model)] if teaching.method.corrects_bias else []
        try:
            if checkpoint and self._is_finished(Path(checkpoint)):
                return self._restore(checkpoint)
            teaching.prepare(record["store"], self.extras)
            ratio = self.args.min_ratio if teaching.weights.detector.gates else 0.0
            self.stage_facts = {**teaching.facts, "learning_rate": self.args.learning_rate}
            self.stage_facts["too_long"] = teaching.corpus.too_long
            self._teaching = teaching
            self._books = Bookkeeping(self.accelerator, ratio, {**record, "facts": self.stage_facts}, resumed)
            self.callback_handler.callbacks += (callbacks := [*callbacks, self._books])
            if self.accelerator.scaler is not None and not self.args.max_grad_norm > 0:
                self.args.max_grad_norm = float("inf")  # clipping unscales, which a discarded update needs
            set_seed(self.args.seed)
            with dropout_capped(self.model, self.args.max_dropout):
                output = super().train(checkpoint, trial, **kwargs)
            self.stage_facts["discarded_updates"] = self._books.discarded
        finally:
            teaching.close()
            self.callback_handler.callbacks = [c for c in self.callback_handler.callbacks if c not in callbacks]
            self._teaching = self._books = self.callback_handler.train_dataloader = None
        ranks.on_first(teaching.remove_files)
        carry(self.model, single_stage_history(self))
        return output

    def _begin(self, resumed: dict[str, Any]) -> tuple[Teaching, dict[str, Any]]:
        args, corpus = self.args, self._corpus()
        if args.accepted_teachers is None:
            args.accepted_teachers = self.origin.history.accepted_teachers() if self.teacher else 0
        teaching = Teaching(self.model, corpus, args, self.teacher)
        updates = len(self._batches(corpus)) / args.gradient_accumulation_steps
        passes = args.max_steps / updates if args.max_steps > 0 else args.num_train_epochs
        if 0 < args.logging_steps < 1:  # the Trainer would see a changed setting in it on resuming
            args.logging_steps = math.ceil(args.logging_steps * passes * updates)
        record = {
            "student": weights_digest(self.model) if teaching.weights.store else None,
            "teacher": self.teacher and [self.teacher.content() or self.teacher.name, self.teacher.options()],
            "training data": corpus.sources.digest() + corpus.labels.digest(),
        }
        if changed := [name for name, value in record.items() if resumed.get(name, value) != value]:
            raise HfKaError(
                f"The {' and the '.join(changed)} changed since the checkpoint was saved. Build the trainer as at "
                "the start of the stage, with the student as it was then, or train in a new folder."
            )
        kind = resumed["store"] if "store" in resumed and args.store == "auto" else choose_store(args, corpus, passes)
        self.stage_facts = resumed.get("facts", {})
        return teaching, {**record, "store": kind}

    def _is_finished(self, checkpoint: Path) -> bool:
        """The stock Trainer would take one more step."""
        return 0 < self.args.max_steps <= json.loads((checkpoint / "trainer_state.json").read_text())["global_step"]

    def _restore(self, checkpoint: str) -> TrainOutput:
        self.state = self.state.load_from_json(str(Path(checkpoint) / "trainer_state.json"))
        best = self.args.load_best_model_at_end and self.state.best_model_checkpoint
        self._load_from_checkpoint(best or checkpoint)
        carry(self.model, single_stage_history(self))
        return TrainOutput(self.state.global_step, 0.0, {})


def _make_trainable(model: Any) -> Any:
    freeze_positions(model)
    output_head(model)  # refuses a head that the loss cannot read
    half = [p for p in model.parameters() if p.requires_grad and p.dtype == torch.float16]
    if half:
        logger.warning("The student's float16 weights are cast to float32: they would go non-finite under AdamW.")
        model.float()
    return model
