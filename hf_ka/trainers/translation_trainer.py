"""`Seq2SeqTrainer` with its traps for translation mended: evaluation, saved configs and the Hub."""

import copy
import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, TrainerCallback

from hf_ka import ranks
from hf_ka.corpus.batching import Batches
from hf_ka.history.history import FILENAME
from hf_ka.history.origin import origin_of
from hf_ka.losses.chunked import Guidance, chunked_loss
from hf_ka.losses.weights import Weights
from hf_ka.models.codec import IGNORE
from hf_ka.models.decoding import generation_limit
from hf_ka.models.loading import model_and_tokenizer, no_bars, save_model
from hf_ka.models.states import final_states, frozen, output_head
from hf_ka.trainers.collator import Collator
from hf_ka.trainers.corpus import build_corpus, by_pair, is_tokenised, student_codecs
from hf_ka.trainers.lineage import single_stage_history
from hf_ka.trainers.scoring import EvalSet, Evaluation, evaluate, length_limit

logger = logging.getLogger(__name__)
_TOKEN_IDS = ("bos_token_id", "eos_token_id", "pad_token_id")


class _KeepTokenIds(TrainerCallback):
    """`train` copies the tokenizer's special ids over the model's, which is wrong for separate vocabularies."""

    def __init__(self, model: Any) -> None:
        self._ids = [
            {name: getattr(c, name, None) for name in _TOKEN_IDS} for c in (model.config, model.generation_config)
        ]

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        model = getattr(model, "module", model)
        for config, ids in zip((model.config, model.generation_config), self._ids, strict=True):
            for name, value in ids.items():
                if getattr(config, name, None) != value:
                    setattr(config, name, value)


class TranslationTrainer(Seq2SeqTrainer):
    model: Any
    model_init: Any
    processing_class: Any
    state: Any
    control: Any

    def __init__(self, model: Any, args: Any, data_collator: Any, *more: Any, **kwargs: Any) -> None:
        # Kept out of `args`: the Trainer would pickle the token, create the repository now, and upload everything.
        self._hub_token, self._pushes = args.hub_token, args.push_to_hub
        args.hub_token, args.push_to_hub = None, False
        use_cache = getattr(getattr(model, "config", None), "use_cache", True)
        super().__init__(model, args, data_collator, *more, **kwargs)
        self.model.config.use_cache = use_cache
        self.model, self.processing_class = model_and_tokenizer(self.model, self.processing_class)
        self.origin = origin_of(self.model)  # now, while the weights still show which commit they are
        if data_collator is None:
            self.data_collator = DataCollatorForSeq2Seq(self.processing_class)
        # It removes the labels, without which these models cannot run. The training loss smooths by itself.
        self.label_smoother = None
        self.add_callback(_KeepTokenIds(self.model))
        self.stage_facts: dict[str, Any] = {}
        self.teacher: Any = None
        self.last_evaluation: Evaluation | None = None

    def train(self, *more: Any, **kwargs: Any) -> Any:
        # The model is made already, and the store was filled from that one.
        model_init, self.model_init = self.model_init, None
        try:
            return super().train(*more, **kwargs)
        finally:
            self.model_init = model_init

    @contextmanager
    def _configs_kept(self) -> Iterator[None]:
        """Stock evaluation writes its own length and beams into the generation config, which is then saved."""
        model = self.model.get_base_model() if hasattr(self.model, "peft_config") else self.model
        kept = model.generation_config
        model.generation_config = copy.deepcopy(kept)
        try:
            yield
        finally:
            model.generation_config = kept

    def evaluation_loop(self, *more: Any, **kwargs: Any) -> Any:
        # The stock choice returns the rows that even out the processes twice.
        self.gather_function = self.accelerator.gather_for_metrics
        with self._configs_kept():
            return super().evaluation_loop(*more, **kwargs)

    def _for_stock_loop(self, data: Any, settings: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Tokenised rows, and the generation settings that they need."""
        start: dict[str, int] = {}
        if not is_tokenised(data):
            ((pair, text),) = by_pair(data, self.args).items()
            one = EvalSet.of(student_codecs(self.model.config, self.processing_class, [pair], self.args)[pair], text)
            data, start = one.features(), one.codec.generation_start()
        if not any(settings.get(name) for name in ("max_length", "max_new_tokens")):
            longest = max(len(row.get("labels", ())) for row in data)
            settings = {
                **settings,
                "max_length": generation_limit(self.model, self.args.generation_max_length, longest),
            }
        return data, {**start, **settings}

    def predict(
        self, test_dataset: Any, ignore_keys: Any = None, metric_key_prefix: str = "test", **settings: Any
    ) -> Any:
        data, settings = self._for_stock_loop(test_dataset, settings)
        return super().predict(data, ignore_keys, metric_key_prefix, **settings)

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval", **settings: Any
    ) -> dict[str, float]:
        """On text, and without `compute_metrics`: loss, BLEU, chrF and Q (`score`). Otherwise as in the stock class."""
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(data, str) and isinstance(self.eval_dataset, Mapping) and data in self.eval_dataset:
            data = self.eval_dataset[data]
        if data is None:
            raise ValueError("Evaluation needs an eval_dataset.")
        several = isinstance(data, Mapping)
        if self.compute_metrics is None and not any(map(is_tokenised, data.values() if several else [data])):
            return self._report(self._evaluate_text(data, settings), metric_key_prefix)
        if several and (len(data) > 1 or is_tokenised(*data.values())):
            parts = {name: part if is_tokenised(part) else {name: part} for name, part in data.items()}
            each = (
                self.evaluate(part, ignore_keys, f"{metric_key_prefix}_{n}", **settings) for n, part in parts.items()
            )
            return {name: value for metrics in each for name, value in metrics.items()}
        data, settings = self._for_stock_loop(data, settings)
        return super().evaluate(data, ignore_keys, metric_key_prefix, **settings)

    def _report(self, values: dict[str, float], prefix: str) -> dict[str, float]:
        metrics = {f"{prefix}_{name}": value for name, value in values.items()}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _evaluate_text(self, data: Any, settings: dict[str, Any]) -> dict[str, float]:
        texts = by_pair(data, self.args)
        codecs = student_codecs(self.model.config, self.processing_class, list(texts), self.args)
        sets = {pair: EvalSet.of(codecs[pair], text) for pair, text in texts.items()}
        limit = length_limit(self.model, sets, settings.get("max_length") or self.args.generation_max_length)
        return {"loss": self._text_loss(texts), **self._scores(sets, limit, settings.get("num_beams"))}

    def _scores(
        self, sets: Mapping[str, EvalSet], limit: int, num_beams: int | None = None, each_pair: bool = False
    ) -> dict[str, float]:
        beams = num_beams or self.args.generation_num_beams or 1
        self.last_evaluation = evaluate(self.model, sets, self.args.metric, beams, limit)
        scores, names = self.last_evaluation.scores, ("score", "bleu", "chrf")
        each = scores["pairs"] if each_pair or len(sets) > 1 else {}
        return {name: scores[name] for name in names} | {f"{p}_{n}": each[p][n] for p in each for n in names}

    def _text_loss(self, texts: Mapping[str, Any]) -> float:
        corpus = build_corpus(texts, self.model.config, self.processing_class, self.args)
        collate, total = Collator(corpus, self.model.config), torch.zeros((), device=self.args.device)
        with frozen(self.model):
            for rows in Batches(corpus.sources.lengths, corpus.labels.lengths, np.zeros(len(corpus)), budget=4096):
                batch = self._prepare_inputs(collate(rows))
                labels, _ = batch.pop("labels"), batch.pop("rows")
                hidden = final_states(self.model, self.model, **batch)[labels != IGNORE]
                total += chunked_loss(hidden, output_head(self.model), labels[labels != IGNORE], Guidance(), Weights())[
                    0
                ]
        return float(total) / int(corpus.labels.lengths.sum())

    def _issue_warnings_after_load(self, result: Any) -> None:
        # Tied and sinusoidal tables are never saved. The stock method would also re-tie, which can destroy a head.
        if result.unexpected_keys or any("embed_" not in key and "lm_head" not in key for key in result.missing_keys):
            super()._issue_warnings_after_load(result)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        with no_bars():
            super().save_model(output_dir, _internal_call)
        if _internal_call:
            return
        folder = Path(output_dir or self.args.output_dir)
        if (folder / "students").is_dir() and (folder / FILENAME).is_file():
            logger.warning("%s is a run's folder, and keeps that run's history. Save the model in another.", folder)
        elif self.args.should_save:
            single_stage_history(self).save(folder / FILENAME)
        if self._pushes:
            self.push_to_hub()

    def push_to_hub(
        self,
        commit_message: str | None = None,
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **_: Any,
    ) -> str:
        """Upload the model, its tokenizer, a card and the history, and nothing else. Returns the model's address."""
        from hf_ka.publishing.hub import publish

        args = self.args

        def upload() -> str:
            model = copy.deepcopy(self.model).merge_and_unload() if hasattr(self.model, "peft_config") else self.model
            with tempfile.TemporaryDirectory() as folder:
                save_model(model, self.processing_class, folder, generation_limit(model, args.generation_max_length))
                single_stage_history(self).save(Path(folder) / FILENAME)
                return publish(
                    folder,
                    args.hub_model_id or Path(args.output_dir).absolute().name,
                    token=token or self._hub_token,
                    private=args.hub_private_repo if private is None else private,
                    revision=revision or args.hub_revision,
                    commit_message=commit_message,
                )

        return ranks.on_first(upload)
