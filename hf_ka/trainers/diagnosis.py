"""Tell from a teacher's translations whether it is for another task altogether."""

from collections.abc import Callable, Sequence
from statistics import fmean

from hf_ka.metrics import sentence_chrf

_GRAM = 5  # bytes, so that scripts without spaces count alike


def _grams(texts: Sequence[str]) -> list[bytes]:
    encoded = (text.casefold().encode() for text in texts)
    return [data[i : i + _GRAM] for data in encoded for i in range(len(data) - _GRAM + 1)]


def _match(outputs: Sequence[str], wanted: Sequence[str]) -> float:
    """chrF above chance: what the outputs share with their own references and not with the next sentence's."""
    return fmean(sentence_chrf(outputs, wanted)) - fmean(sentence_chrf([*outputs[1:], outputs[0]], wanted))


def diagnose(
    sources: Sequence[str],
    references: Sequence[str],
    outputs: Sequence[str],
    target_text: Sequence[str],
    translate: Callable[[Sequence[str]], list[str]],
) -> tuple[str, str] | None:
    """A verdict and its reason, or None. `target_text` is other text in the target language."""
    known = set(_grams(target_text))

    def familiar(texts: Sequence[str]) -> float:
        grams = _grams(texts)
        return sum(gram in known for gram in grams) / max(len(grams), 1)

    def varied(texts: Sequence[str]) -> float:
        return fmean(len(set(grams)) / len(grams) if (grams := _grams([text])) else 0 for text in texts)

    in_language, forward = familiar(outputs) >= 0.5 * familiar(references), _match(outputs, references)
    if in_language and forward >= 5:
        return None
    backward = _match(translate(references), sources)
    # Copying the input scores some chrF too, through names and numbers.
    if backward > 10 + max(forward, _match(references, sources)):
        return "wrong direction", "It turns the references into the sources, not the sources into the references."
    if varied(outputs) < 0.7 * varied(references) or len(set(outputs)) < len(set(references)) / 2:
        return None  # it babbles, which the ratio will show
    if not in_language:
        return "wrong language", "What it writes is not in the language of the references."
    if forward < 3:
        return "shuffled", "It writes the right language, but its outputs do not belong to their sources."
    return None
