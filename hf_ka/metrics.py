"""Translation quality (sacreBLEU) and the two scores of accumulation."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from hf_ka.errors import HfKaError, first_line
from hf_ka.languages import language_of

__all__ = ["accumulation_scores"]

# Q: "bleu", "chrf", a function of (hypotheses, references), or an `evaluate` metric. Higher is better.
Quality = str | Callable[[list[str], list[str]], float] | Any
TITLES = {"bleu": "BLEU", "chrf": "chrF"}
_TOKENIZERS = {"zh": "zh", "yue": "zh", "ja": "ja-mecab", "km": "char", "th": "char", "lo": "char", "my": "char"}


class AccumulationScores(NamedTuple):
    aqg: float
    aqd: float


def accumulation_scores(scores: Sequence[float]) -> AccumulationScores:
    """AQG, the last score less the first, and AQD, the sum of the steps that went down (Eq. 3 and 4)."""
    values = [float(score) for score in scores]
    if not values or not all(map(math.isfinite, values)):
        raise HfKaError("Give the student's score before the first stage and after each, as finite numbers.")
    return AccumulationScores(values[-1] - values[0], float(sum(min(0.0, b - a) for a, b in pairwise(values))))


def bleu_for(target_lang: str) -> BLEU:
    """BLEU with the tokenizer that the language needs; 13a would see a Chinese sentence as one word."""
    try:
        return BLEU(tokenize=_TOKENIZERS.get(language_of(target_lang) or "", "13a"), force=True)
    except RuntimeError as error:
        raise HfKaError("Japanese BLEU needs MeCab. Run: pip install 'sacrebleu[ja]'") from error


def sentence_chrf(hypotheses: Sequence[str], references: Sequence[str]) -> list[float]:
    chrf = CHRF()
    return [chrf.sentence_score(h, [r]).score for h, r in zip(hypotheses, references, strict=True)]


def paired_bootstrap(
    before: list[str], after: list[str], references: list[str], target_lang: str, quality: Quality = "bleu"
) -> dict[str, Any]:
    """The difference in BLEU, or in chrF if that is Q, and its p-value from 1,000 resamplings of the sentences."""
    name = "chrf" if quality == "chrf" else "bleu"
    metric = CHRF() if name == "chrf" else bleu_for(target_lang)
    signatures, scores = PairedTest([("before", before), ("after", after)], {name: metric}, [references], "bs")()
    ((title, signature),) = signatures.items()
    old, new = cast(list[Any], scores[title])
    # sacreBLEU counts resamplings that exceed the difference, so two equal systems would get its lowest p.
    p = 1.0 if new.score == old.score else float(new.p_value)
    return {"metric": name, "difference": new.score - old.score, "p": p, "signature": str(signature)}


def quality_name(quality: Quality) -> str:
    if isinstance(quality, str):
        if quality.lower() not in TITLES:
            raise HfKaError(f"The metric {quality!r} is unknown. Choose bleu or chrf, or pass a function in Python.")
        return quality.lower()
    return str(getattr(quality, "name", None) or getattr(quality, "__name__", type(quality).__name__))


def _custom(quality: Any, hypotheses: list[str], references: list[str], sources: list[str]) -> float:
    if not hasattr(quality, "compute"):
        return quality(hypotheses, references)
    features = quality.features[0] if isinstance(quality.features, list) else quality.features
    nested = hasattr(features["references"], "feature")
    inputs = {"predictions": hypotheses, "references": [[r] for r in references] if nested else references}
    result = quality.compute(**inputs, **({"sources": sources} if "sources" in features else {}))
    numbers = [key for key, value in result.items() if isinstance(value, int | float)]
    keys = [key for key in ("score", "mean_score", quality.name) if key in numbers] or numbers
    if not keys or (keys is numbers and len(keys) > 1):
        raise HfKaError(f"It returns {', '.join(result)}. Pass a function that picks one number from them.")
    return result[keys[0]]


def corpus_scores(
    hypotheses: list[str], references: list[str], sources: list[str], target_lang: str, quality: Quality = "bleu"
) -> dict[str, Any]:
    """BLEU and chrF with their signatures, and Q as `score`."""
    scores: dict[str, Any] = {}
    for name, metric in (("bleu", bleu_for(target_lang)), ("chrf", CHRF())):
        scores[name] = metric.corpus_score(hypotheses, [references]).score
        scores[f"{name}_signature"] = str(metric.get_signature())
    if isinstance(quality, str):
        return {"score": scores[quality_name(quality)], **scores}
    try:
        score = float(_custom(quality, hypotheses, references, sources))
    except (TypeError, HfKaError) as error:
        raise HfKaError(f"The metric {quality_name(quality)} gave no score: {first_line(error)}") from error
    if not math.isfinite(score):
        raise HfKaError(f"The metric {quality_name(quality)} returned {score}. It must return a finite number.")
    return {"score": score, **scores}
