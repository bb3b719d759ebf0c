"""A trainer that evaluates and predicts on text, as well as on tokenised rows."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import torch
from datasets import Dataset
from transformers import TrainerControl
from transformers.trainer_utils import BestRun, PredictionOutput, default_compute_objective

from hf_ka.corpus.batching import Batches
from hf_ka.corpus.building import build_corpus
from hf_ka.corpus.given import TextData, TokenisedData, is_tokenised, texts_by_name
from hf_ka.evaluation.eval_set import EvalSet, length_limit
from hf_ka.evaluation.scoring import Evaluation, Scorer
from hf_ka.history.records import LogEntry
from hf_ka.history.scores import Scores
from hf_ka.models.codec import codecs_for
from hf_ka.models.decoding import generation_limit
from hf_ka.models.states import frozen
from hf_ka.trainers.penalties import summed_cross_entropy
from hf_ka.trainers.stock_fixes import MendedSeq2SeqTrainer
from hf_ka.trainers.streams import fixed_rows

TrainerData: TypeAlias = TextData | TokenisedData | Mapping[str, TokenisedData]
_LOSS_BATCH_TOKENS = 4096


class EvaluatingTrainer(MendedSeq2SeqTrainer):
    control: TrainerControl
    last_evaluation: Evaluation | None = None

    def evaluate(
        self,
        eval_dataset: TrainerData | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
        **generation: int,
    ) -> LogEntry:
        """Score the model.

        Args:
            eval_dataset: Text or tokenised rows. By default the trainer's own.
            ignore_keys: As in the stock class.
            metric_key_prefix: Goes before each key of the result.
            generation: Such as `num_beams` and `max_length`.

        Returns:
            On text, and without `compute_metrics`: the loss, BLEU, chrF and Q (`score`). Otherwise what the stock
            class returns.

        Example:
            >>> trainer.evaluate("data/dev")["eval_bleu"]
        """
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(data, str) and isinstance(self.eval_dataset, Mapping) and data in self.eval_dataset:
            data = self.eval_dataset[data]
        if data is None:
            raise ValueError("Evaluation needs an eval_dataset.")
        data = fixed_rows(data)

        parts = list(data.values()) if isinstance(data, Mapping) else [data]
        any_tokenised = any(map(is_tokenised, parts))
        if self.compute_metrics is None and not any_tokenised:
            return self.report_evaluation(self._evaluate_text(data, generation), metric_key_prefix)

        if isinstance(data, Mapping) and (len(data) > 1 or any_tokenised):
            metrics: LogEntry = {}
            for name, part in data.items():
                one_set = part if is_tokenised(part) else {name: part}  # text needs its pair
                metrics |= self.evaluate(one_set, ignore_keys, f"{metric_key_prefix}_{name}", **generation)
            return metrics

        rows, generation = self._for_stock_loop(data, generation)
        return super().evaluate(rows, ignore_keys, metric_key_prefix, **generation)

    def predict(
        self,
        test_dataset: TextData | TokenisedData,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "test",
        **generation: int,
    ) -> PredictionOutput:
        """As in the stock class, and `test_dataset` may be text."""
        rows, generation = self._for_stock_loop(fixed_rows(test_dataset), generation)
        return super().predict(rows, ignore_keys, metric_key_prefix, **generation)

    def hyperparameter_search(
        self,
        hp_space: Callable[..., dict[str, float]] | None = None,
        compute_objective: Callable[[LogEntry], float] | None = None,
        n_trials: int = 20,
        direction: str | list[str] = "minimize",
        *more: object,
        **kwargs: object,
    ) -> BestRun | list[BestRun]:
        """As in the stock class. Without `compute_metrics`, it minimises the loss on text, or maximises Q."""

        def own_objective(metrics: LogEntry) -> float:
            # The stock one would add up BLEU and chrF, whatever the direction.
            name = "eval_score" if direction == "maximize" else "eval_loss"
            return metrics[name] if "eval_score" in metrics else default_compute_objective(metrics)

        if compute_objective is None and self.compute_metrics is None:
            compute_objective = own_objective
        return super().hyperparameter_search(hp_space, compute_objective, n_trials, direction, *more, **kwargs)

    def report_evaluation(self, values: LogEntry, prefix: str) -> LogEntry:
        """Log an evaluation, and tell the callbacks of it."""
        metrics = {f"{prefix}_{name}": value for name, value in values.items()}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _wanted_length(self) -> int | None:
        """The length limit that the script set. Unlike a model's own limit, it holds however low it is."""
        if self.args.generation_max_length or self.args.generation_config is None:
            return self.args.generation_max_length

        settings = self.model.generation_config  # the stock class has put the script's there
        return settings.max_new_tokens + 1 if settings.max_new_tokens else settings.max_length

    def _eval_sets(self, texts: Mapping[str, Dataset]) -> dict[str, EvalSet]:
        codecs = codecs_for(self.model.config, self.processing_class, texts, self.args.corpus_settings().markers)
        return {pair: EvalSet.of(codecs[pair], text) for pair, text in texts.items()}

    def _for_stock_loop(
        self, data: TextData | TokenisedData, generation: dict[str, int]
    ) -> tuple[TokenisedData, dict[str, int]]:
        """Tokenised rows, and the generation settings that they need."""
        if is_tokenised(data):
            rows = data
        else:
            (eval_set,) = self._eval_sets(texts_by_name(data, self.args.corpus_settings().pair)).values()
            rows = eval_set.features()
            generation = {**eval_set.codec.generation_start(), **generation}

        if not generation.get("max_length") and not generation.get("max_new_tokens"):
            longest = max(len(row.get("labels", ())) for row in rows)
            limit = generation_limit(self.model, self._wanted_length(), longest)
            generation = {**generation, "max_length": limit}
        return rows, generation

    def _evaluate_text(self, data: TextData, generation: Mapping[str, int]) -> LogEntry:
        texts = texts_by_name(data, self.args.corpus_settings().pair)
        sets = {name: eval_set.without_long_pairs(name) for name, eval_set in self._eval_sets(texts).items()}
        loss = self._loss_on(texts)

        num_beams = (
            generation.get("num_beams") or self.args.generation_num_beams or self.model.generation_config.num_beams or 1
        )
        limit = length_limit(self.model, sets.values(), generation.get("max_length") or self._wanted_length())
        self.last_evaluation = Scorer(self.args.quality(), num_beams, limit).evaluate(self.model, sets)
        return {"loss": loss, **as_log_entry(self.last_evaluation.scores, each_set=len(sets) > 1)}

    def _loss_on(self, texts: Mapping[str, Dataset]) -> float:
        corpus = build_corpus(texts, self.model.config, self.processing_class, self.args.corpus_settings())
        one_group = np.zeros(len(corpus))
        batches = Batches(corpus.sources.lengths, corpus.labels.lengths, one_group, budget=_LOSS_BATCH_TOKENS)

        total = torch.zeros((), device=self.args.device)
        with frozen(self.model):
            for rows in batches:
                total += summed_cross_entropy(self.model, corpus, np.array(rows))
        return float(total) / int(corpus.labels.lengths.sum())


def as_log_entry(scores: Scores, each_set: bool) -> LogEntry:
    """The means, and with `each_set` keys such as en-de_bleu too."""
    entry = {"score": scores.score, "bleu": scores.bleu, "chrf": scores.chrf}
    if each_set:
        for name, own in scores.pairs.items():
            entry |= {f"{name}_score": own.score, f"{name}_bleu": own.bleu, f"{name}_chrf": own.chrf}
    return entry
