"""Tell from a teacher's translations whether it is for another task altogether."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from hf_ka.history.records import TeacherVerdict
from hf_ka.metrics import sentence_chrf

_GRAM = 5  # bytes, so that scripts without spaces count alike
# In chrF above chance.
_CLEAR_MATCH = 5
_NO_MATCH = 3
_BACKWARD_LEAD = 10


class Diagnosis(NamedTuple):
    verdict: TeacherVerdict
    reason: str


def diagnose(
    sources: Sequence[str],
    references: Sequence[str],
    outputs: Sequence[str],
    target_text: Sequence[str],
    translate: Callable[[Sequence[str]], list[str]],
) -> Diagnosis | None:
    """None if the teacher seems to be for this task. `target_text` is other text in the target language."""
    if does_the_task(outputs, references, target_text):
        return None

    forward = _match(outputs, references)
    backward = _match(translate(references), sources)
    by_copying = _match(references, sources)  # through names and numbers
    if backward > _BACKWARD_LEAD + max(forward, by_copying):
        reason = "It turns the references into the sources, not the sources into the references."
        return Diagnosis(TeacherVerdict.WRONG_DIRECTION, reason)

    if _babbles(outputs, references):
        return None  # the ratio of beneficial tokens will show that
    if not _in_language(outputs, references, target_text):
        return Diagnosis(TeacherVerdict.WRONG_LANGUAGE, "What it writes is not in the language of the references.")
    if forward < _NO_MATCH:
        reason = "It writes the right language, but its outputs do not belong to their sources."
        return Diagnosis(TeacherVerdict.SHUFFLED, reason)
    return None


def does_the_task(outputs: Sequence[str], references: Sequence[str], target_text: Sequence[str]) -> bool:
    """Whether the outputs are in the right language, and clearly belong to their references."""
    return _in_language(outputs, references, target_text) and _match(outputs, references) >= _CLEAR_MATCH


def _in_language(outputs: Sequence[str], references: Sequence[str], target_text: Sequence[str]) -> bool:
    known = set(_grams(target_text))
    return _share_known(outputs, known) >= 0.5 * _share_known(references, known)


def _grams(texts: Sequence[str]) -> list[bytes]:
    grams = []
    for text in texts:
        data = text.casefold().encode()
        grams += [data[start : start + _GRAM] for start in range(len(data) - _GRAM + 1)]
    return grams


def _share_known(texts: Sequence[str], known: set[bytes]) -> float:
    grams = _grams(texts)
    return len([gram for gram in grams if gram in known]) / max(len(grams), 1)


def _match(outputs: Sequence[str], wanted: Sequence[str]) -> float:
    """chrF above chance: what the outputs share with their own references and not with the next sentence's."""
    shifted = [*outputs[1:], outputs[0]]
    return fmean(sentence_chrf(outputs, wanted)) - fmean(sentence_chrf(shifted, wanted))


def _babbles(outputs: Sequence[str], references: Sequence[str]) -> bool:
    """It repeats itself within its sentences, or writes the same few for every source."""
    loops = fmean(map(_variety, outputs)) < 0.7 * fmean(map(_variety, references))
    return loops or len(set(outputs)) < len(set(references)) / 2


def _variety(text: str) -> float:
    grams = _grams([text])
    return len(set(grams)) / len(grams) if grams else 0.0
