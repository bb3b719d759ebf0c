"""Warn of swapped columns, and of text in the wrong language, with an offline language identifier."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import langcodes
import regex
from datasets import Dataset
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from hf_ka.corpus.corpus import Corpus
from hf_ka.data.pairs import sentences_in
from hf_ka.languages import english_name, language_of
from hf_ka.models.directions import Direction
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

_SAMPLE_ROWS = 300
# Shorter texts are often misjudged. In bytes, so that a few Chinese characters count as much as some English words.
_LEAST_LETTER_BYTES = 25
_MOST_CHARACTERS = 1000
# A text is in another language if that is this likely, and its own is not even this likely.
_SURE = 0.5
_RULED_OUT = 0.01
# A warning needs so many such texts, and such a share of those that are long enough to judge.
_LEAST_TEXTS = 5
_LEAST_SHARE = 0.1

_NO_LANGUAGE = "zxx"  # the identifier's answer for code and the like
# Too close to each other to say that a text is not in the one that it claims.
_KIN = ("bs hr sr", "id ms", "da nn no", "wuu yue zh", "ar ary arz", "uz uzs", "ku sdh", "en pcm", "el grc", "he hbo")
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_SCRIPT = regex.compile(r"[-_@](?:[A-Z][a-z]{3}|latin|cyrillic)\b")


@dataclass(frozen=True)
class Mismatch:
    """Texts that are not in the language that they should be in."""

    language: str  # that most of them seem to be in
    wrong: int
    judged: int
    example: str

    def __str__(self) -> str:
        found = english_name(self.language)
        return f"{self.wrong} of {self.judged} sampled sentences look like another language, mostly {found}"


def find_mismatch(texts: Sequence[str], lang: str) -> Mismatch | None:
    """None if the texts are in `lang`, are too short to tell, or if the identifier does not know `lang`."""
    accepted = _labels_of(lang)
    if not accepted:
        return None

    long_enough = [text for text in texts if len("".join(_LETTERS.findall(text)).encode()) >= _LEAST_LETTER_BYTES]
    guesses = [(_other_language(text, accepted), text) for text in long_enough]
    wrong = [(language, text) for language, text in guesses if language]
    if len(wrong) < max(_LEAST_TEXTS, _LEAST_SHARE * len(long_enough)):
        return None

    commonest = Counter(language for language, _ in wrong).most_common(1)[0][0]
    example = next(text for language, text in wrong if language == commonest)
    return Mismatch(commonest, len(wrong), len(long_enough), example[:80])


def warn_of_wrong_languages(corpus: Corpus) -> None:
    """Look at a sample of each part of the training data."""
    sample = corpus.sample(_SAMPLE_ROWS, seed=0)
    for part in sample.parts:
        block = sample.first_block(part)
        _warn_of_sides(part.direction, block.sources, block.targets)


def warn_of_text_language(text: Dataset, lang: str, what: str) -> None:
    """Look at rows from all over a text in one language, or one side of a parallel one."""
    sample = text.select(range(0, len(text), math.ceil(len(text) / _SAMPLE_ROWS)), keep_in_memory=True)
    mismatch = find_mismatch(list(sentences_in(sample, lang)), lang)
    if mismatch:
        logger.warning(
            f"The {what} should be {english_name(lang)}, but {mismatch}, such as {mismatch.example!r}. "
            "Check the data and its languages."
        )


def warn_of_teacher_language(name: str, outputs: Sequence[str], lang: str) -> None:
    """Look at what a teacher wrote when it was asked for `lang`."""
    mismatch = find_mismatch(outputs, lang)
    if mismatch:
        logger.warning(
            f"The teacher {name!r} should write {english_name(lang)}, but {mismatch}, such as {mismatch.example!r}. "
            "Check its direction, prefix or language code."
        )


def _warn_of_sides(direction: Direction, sources: Sequence[str], targets: Sequence[str]) -> None:
    in_sources = find_mismatch(sources, direction.source_lang)
    in_targets = find_mismatch(targets, direction.target_lang)

    sources_are_targets = in_sources and in_sources.language in _labels_of(direction.target_lang)
    targets_are_sources = in_targets and in_targets.language in _labels_of(direction.source_lang)
    if sources_are_targets and targets_are_sources:
        logger.warning(
            f"The two sides of {direction.pair} seem to be swapped in the training data. Of the sources, {in_sources}. "
            "Check the order of the files or columns, or set columns= (--columns)."
        )
        return

    for side, lang, mismatch in (
        ("sources", direction.source_lang, in_sources),
        ("targets", direction.target_lang, in_targets),
    ):
        if mismatch:
            logger.warning(
                f"The training {side} of {direction.pair} should be {english_name(lang)}, but {mismatch}, "
                f"such as {mismatch.example!r}. Check the data and its languages."
            )


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cache
def _labels_of(lang: str) -> frozenset[str]:
    """The identifier's labels for a language and its kin. None for one that it does not know."""
    code = language_of(lang)
    if code is None or _is_in_unusual_script(lang, code):
        return frozenset()

    own = {label for label in _identifier().labels if language_of(label) == code}
    kin = [group.split() for group in _KIN if own & set(group.split())]
    return frozenset(own.union(*kin))


def _is_in_unusual_script(lang: str, code: str) -> bool:
    """Such as `hi-Latn`, which the identifier has never seen."""
    named = _SCRIPT.search(lang)
    usual = langcodes.Language.get(code).maximize().script
    return named is not None and named[0][1:] != usual


def _other_language(text: str, accepted: frozenset[str]) -> str | None:
    ranking = _identifier().rank(text[:_MOST_CHARACTERS])
    best, probability = ranking[0]
    own_probability = sum(share for label, share in ranking if label in accepted)

    is_other = probability >= _SURE and own_probability < _RULED_OUT and best != _NO_LANGUAGE
    return best if is_other else None
