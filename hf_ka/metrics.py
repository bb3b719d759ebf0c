"""Translation quality (sacreBLEU) and the two scores of accumulation."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, Protocol, TypeAlias, TypedDict, runtime_checkable

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from hf_ka.errors import HfKaError, first_line
from hf_ka.languages import english_name, language_of

__all__ = ["accumulation_scores"]

TITLES = {"bleu": "BLEU", "chrf": "chrF"}
_BLOCK_ROWS = 1000
_TOKENIZERS = {
    **dict.fromkeys(["zh", "yue"], "zh"),
    **dict.fromkeys(["km", "th", "lo", "my"], "char"),
    "ja": "ja-mecab",
    "ko": "ko-mecab",
}


@runtime_checkable
class EvaluateMetric(Protocol):
    """A metric of the `evaluate` library."""

    def compute(self, **inputs: object) -> Mapping[str, object]: ...


@runtime_checkable
class SentenceMetric(Protocol):
    """It scores each sentence, and a set's score is their mean."""

    def sentence_scores(
        self, hypotheses: Sequence[str], references: Sequence[str], sources: Sequence[str]
    ) -> list[float]: ...


# A function takes (hypotheses, references), or (hypotheses, references, sources).
UsersMetric: TypeAlias = Callable[..., float] | EvaluateMetric | SentenceMetric
# Q, the metric that decides: "bleu", "chrf", or the user's own.
Quality: TypeAlias = str | UsersMetric


class AccumulationScores(NamedTuple):
    aqg: float
    aqd: float


class CorpusScores(TypedDict):
    score: float  # Q
    bleu: float
    bleu_signature: str
    chrf: float
    chrf_signature: str


def accumulation_scores(scores: Sequence[float]) -> AccumulationScores:
    """What a model gained over its stages, and what it lost on the way (Eq. 3 and 4).

    Args:
        scores: The student's score before the first stage, and after each.

    Returns:
        `aqg`, the last score less the first, and `aqd`, the sum of the steps that went down.

    Example:
        >>> accumulation_scores([30.0, 31.0, 30.5, 32.0])
        AccumulationScores(aqg=2.0, aqd=-0.5)
    """
    values = [float(score) for score in scores]
    if not values or not all(map(math.isfinite, values)):
        raise HfKaError("Give the student's score before the first stage and after each, as finite numbers.")

    falls = [min(0.0, after - before) for before, after in pairwise(values)]
    return AccumulationScores(aqg=values[-1] - values[0], aqd=float(sum(falls)))


def bleu_for(target_lang: str) -> BLEU:
    """BLEU with the tokenizer that the language needs; 13a would see a Chinese sentence as one word."""
    language = language_of(target_lang) or ""
    try:
        return BLEU(tokenize=_TOKENIZERS.get(language, "13a"), force=True)
    except RuntimeError as error:
        raise HfKaError(
            f"{english_name(language)} BLEU needs MeCab, from the `{language}` extra. "
            f"Run: pip install 'sacrebleu[{language}]'"
        ) from error


def sentence_chrf(hypotheses: Sequence[str], references: Sequence[str]) -> list[float]:
    chrf = CHRF()
    sentences = zip(hypotheses, references, strict=True)
    return [chrf.sentence_score(hypothesis, [reference]).score for hypothesis, reference in sentences]


def sentence_counts(metric: BLEU | CHRF, hypotheses: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """A row of n-gram counts for each sentence. In blocks, since sacreBLEU holds all the n-grams at once."""
    blocks = []
    for start in range(0, len(hypotheses), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        blocks.append(np.array(metric._extract_corpus_statistics(hypotheses[block], [references[block]]), np.int32))
    return np.concatenate(blocks)


class Counted(NamedTuple):
    metric: BLEU | CHRF
    counts: np.ndarray

    @property
    def score(self) -> float:
        return self.metric._compute_score_from_stats(self.counts.sum(axis=0).tolist()).score


@lru_cache(maxsize=len(TITLES))  # a run scores a set, and then asks for the same counts as evidence
def counted(name: str, target_lang: str, hypotheses: tuple[str, ...], references: tuple[str, ...]) -> Counted:
    """`name` is bleu or chrf."""
    metric = CHRF() if name == "chrf" else bleu_for(target_lang)
    return Counted(metric, sentence_counts(metric, hypotheses, references))


def metric_title(metric: str) -> str:
    """A metric's name as it is usually written, such as BLEU for bleu."""
    return TITLES.get(metric, metric)


def quality_name(quality: Quality) -> str:
    """What the history calls Q."""
    if not isinstance(quality, str):
        return str(getattr(quality, "name", None) or getattr(quality, "__name__", type(quality).__name__))
    if quality.lower() not in TITLES:
        raise HfKaError(f"The metric {quality!r} is unknown. Choose bleu or chrf, or pass a function in Python.")
    return quality.lower()


def corpus_scores(
    hypotheses: list[str], references: list[str], sources: list[str], target_lang: str, quality: Quality = "bleu"
) -> CorpusScores:
    """BLEU and chrF with their signatures, and Q as `score`."""
    bleu, chrf = (counted(name, target_lang, tuple(hypotheses), tuple(references)) for name in ("bleu", "chrf"))

    if isinstance(quality, str):
        score = {"bleu": bleu, "chrf": chrf}[quality_name(quality)].score
    else:
        score = users_score(quality, hypotheses, references, sources)

    return CorpusScores(
        score=score,
        bleu=bleu.score,
        bleu_signature=str(bleu.metric.get_signature()),
        chrf=chrf.score,
        chrf_signature=str(chrf.metric.get_signature()),
    )


def users_score(quality: UsersMetric, hypotheses: list[str], references: list[str], sources: list[str]) -> float:
    if isinstance(quality, SentenceMetric):
        return fmean(quality.sentence_scores(hypotheses, references, sources))

    try:
        if isinstance(quality, EvaluateMetric):
            score = _evaluate_score(quality, hypotheses, references, sources)
        else:
            score = float(_call(quality, hypotheses, references, sources))
    except (TypeError, HfKaError) as error:
        raise HfKaError(f"The metric {quality_name(quality)} gave no score: {first_line(error)}") from error

    if not math.isfinite(score):
        raise HfKaError(f"The metric {quality_name(quality)} returned {score}. It must return a finite number.")
    return score


def _call(function: Callable[..., float], hypotheses: list[str], references: list[str], sources: list[str]) -> float:
    """It gets the sources if it has a parameter of that name, or cannot do without a third."""
    parameters = inspect.signature(function).parameters
    if "sources" in parameters:
        return function(hypotheses, references, sources=sources)

    try:
        inspect.signature(function).bind(hypotheses, references)
    except TypeError:
        return function(hypotheses, references, sources)
    return function(hypotheses, references)


def _evaluate_score(metric: EvaluateMetric, hypotheses: list[str], references: list[str], sources: list[str]) -> float:
    """Each `evaluate` metric declares the inputs that it takes, and names its result in its own way."""
    declared = getattr(metric, "features", {})
    features = declared[0] if isinstance(declared, list) else declared

    inputs: dict[str, object] = {"predictions": hypotheses, "references": references}
    takes_several_references = hasattr(features.get("references"), "feature")
    if takes_several_references:
        inputs["references"] = [[reference] for reference in references]
    if "sources" in features:
        inputs["sources"] = sources
    result = metric.compute(**inputs)

    numbers = {key: float(value) for key, value in result.items() if isinstance(value, int | float)}
    for key in ("score", "mean_score", quality_name(metric)):
        if key in numbers:
            return numbers[key]
    if len(numbers) != 1:
        raise HfKaError(f"It returns {', '.join(result)}. Pass a function that picks one number from them.")
    return next(iter(numbers.values()))
