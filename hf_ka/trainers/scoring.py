"""Decode dev or test sets and score them, pair by pair."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from datasets import Dataset

from hf_ka import ranks
from hf_ka.data.pairs import iter_pairs
from hf_ka.history.scores import Scores, SetScores
from hf_ka.metrics import Quality, corpus_scores, paired_bootstrap
from hf_ka.models.codec import Codec, max_positions
from hf_ka.models.decoding import generation_limit, translate


@dataclass(frozen=True)
class EvalSet:
    codec: Codec
    sources: list[str]
    references: list[str]

    @classmethod
    def of(cls, codec: Codec, text: Dataset) -> "EvalSet":
        blocks = list(iter_pairs(text, codec.direction.source_lang, codec.direction.target_lang))
        return cls(codec, *([line for block in blocks for line in block[side]] for side in (0, 1)))

    def features(self) -> list[dict[str, list[int]]]:
        """Rows for the stock evaluation loop, cut to the model's positions."""
        limit = max_positions(self.codec.config)
        sides = zip(self.codec.encode_sources(self.sources), self.codec.encode_targets(self.references), strict=True)
        return [{"input_ids": s[:limit], "attention_mask": [1] * len(s[:limit]), "labels": t[:limit]} for s, t in sides]

    def scores(self, hypotheses: list[str], quality: Quality) -> dict[str, Any]:
        return corpus_scores(hypotheses, self.references, self.sources, self.codec.direction.target_lang, quality)

    def compare(self, before: list[str], after: list[str], quality: Quality) -> dict[str, Any]:
        return paired_bootstrap(before, after, self.references, self.codec.direction.target_lang, quality)


@dataclass(frozen=True)
class Evaluation:
    """`scores` holds the means over pairs of `score` (Q), `bleu` and `chrf`, and each pair's own under `pairs`."""

    scores: dict[str, Any]
    hypotheses: dict[str, list[str]]


def length_limit(model: Any, sets: Mapping[str, EvalSet], wanted: int | None) -> int:
    longest = max(len(ids) for one in sets.values() for ids in one.codec.encode_targets(one.references))
    return generation_limit(model, wanted, longest)


@contextmanager
def _as_saved(model: Any) -> Iterator[None]:
    """Without the autocast that accelerate wraps `forward` in, so that a saved model reproduces its score."""
    wrapped = vars(model).get("forward") if hasattr(model, "_original_forward") else None
    if wrapped:
        model.forward = model._original_forward
    try:
        yield
    finally:
        if wrapped:
            model.forward = wrapped


def evaluate(model: Any, sets: Mapping[str, EvalSet], quality: Quality, num_beams: int, max_length: int) -> Evaluation:
    """Processes share the decoding, and all get the same result."""
    pairs, hypotheses = {}, {}
    for pair, one in sets.items():
        with ranks.together(), _as_saved(model):
            mine = one.sources[ranks.rank() :: ranks.world()]
            inner = model.get_base_model() if hasattr(model, "peft_config") else model
            share = translate(inner, one.codec, mine, num_beams=num_beams, max_length=max_length)
        shares = ranks.everyone(share)
        texts = hypotheses[pair] = ranks.interleave([share.texts for share in shares])
        counts = {name: sum(getattr(share, name) for share in shares) for name in ("at_limit", "truncated")}
        scores = ranks.on_first(partial(one.scores, texts, quality))
        pairs[pair] = SetScores(**scores, sentences=len(texts), **counts)
    return Evaluation(Scores.mean_of(pairs), hypotheses)
