"""Find swapped columns, and text in the wrong language, with an offline language identifier."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import langcodes
import numpy as np
import regex
from datasets import Dataset
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from hf_ka.data.pairs import sentences_in
from hf_ka.errors import HfKaError
from hf_ka.languages import english_name, language_of, languages_of
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

_SAMPLE_ROWS = 300
_SAMPLE_WORDS = 100
# Shorter texts are often misjudged. In bytes, so that a few Chinese characters count as much as some English words.
_LEAST_LETTER_BYTES = 25
_MOST_CHARACTERS = 1000
# A text is in another language if that is this likely, and its own is not even this likely.
_SURE = 0.5
_RULED_OUT = 0.01
# A warning needs so many such texts, and such a share of those that are long enough to judge.
_LEAST_TEXTS = 5
_LEAST_SHARE = 0.1
_REFUSED_SHARE = 0.5
_JOINED_TEXTS = 10  # into which each side of a sample is joined, to tell whether they are swapped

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

    @property
    def is_most(self) -> bool:
        return self.wrong > _REFUSED_SHARE * self.judged

    def __str__(self) -> str:
        found = english_name(self.language)
        return f"{self.wrong} of {self.judged} sampled sentences look like another language, mostly {found}"


def find_mismatch(texts: Sequence[str], lang: str) -> Mismatch | None:
    """None if the texts are in `lang`, are too short to tell, or if the identifier does not know `lang`."""
    accepted = _labels_of(lang)
    if not accepted:
        return None

    long_enough = [text for text in texts if _is_long_enough(text)]
    guesses = [(_other_language(text, accepted), text) for text in long_enough]
    wrong = [(language, text) for language, text in guesses if language]
    if len(wrong) < max(_LEAST_TEXTS, _LEAST_SHARE * len(long_enough)):
        return None

    commonest = Counter(language for language, _ in wrong).most_common(1)[0][0]
    example = next(text for language, text in wrong if language == commonest)
    return Mismatch(commonest, len(wrong), len(long_enough), example[:80])


def is_in_another_language(text: str, lang: str) -> bool:
    """False where that cannot be told."""
    accepted = _labels_of(lang)
    if not accepted or not _is_long_enough(text) or _identifier().classify(text[:_MOST_CHARACTERS])[0] in accepted:
        return False
    return _other_language(text, accepted) is not None


def other_language_of(words: Sequence[str], lang: str) -> str | None:
    """The language that a list of words is in, if that is surely not `lang`. Single words are too short to judge."""
    accepted = _labels_of(lang)
    text = ", ".join(words[:: len(words) // _SAMPLE_WORDS + 1])
    if not accepted or not _is_long_enough(text):
        return None
    return _other_language(text, accepted)


def check_languages(text: Dataset, name: str, role: str, trusted: bool = False) -> None:
    """Refuse a set whose sides are swapped, or unless it is `trusted`, that is mostly in another language."""
    source_lang, target_lang = languages_of(name)
    if "translation" not in text.column_names:
        check_language(text, source_lang, f"{role} sources of {name}", trusted)
        return

    sources, targets = _sample(text, source_lang), _sample(text, target_lang)
    if _are_swapped(sources, targets, source_lang, target_lang):
        raise HfKaError(
            f"The two sides of {name} are swapped in the {role} data: {sources[0][:60]!r} stands as "
            f"{english_name(source_lang)}, and {targets[0][:60]!r} as {english_name(target_lang)}. "
            "Check the names of the files or the order of the columns, or set columns= (--columns)."
        )
    check_language(text, source_lang, f"{role} sources of {name}", trusted)
    check_language(text, target_lang, f"{role} targets of {name}", trusted)


def check_language(text: Dataset, lang: str, what: str, trusted: bool = False) -> None:
    """Of a text in one language, or of one side of a parallel one. A few strays get a warning."""
    mismatch = find_mismatch(_sample(text, lang), lang)
    if mismatch is None:
        return

    problem = f"The {what} should be {english_name(lang)}, but {mismatch}, such as {mismatch.example!r}."
    if mismatch.is_most and not trusted:
        raise HfKaError(f"{problem} Check the data. If its languages are right, give --allow-new-direction.")
    logger.warning("%s Check the data and its languages.", problem)


def warn_of_teacher_language(name: str, outputs: Sequence[str], lang: str) -> None:
    """Look at what a teacher wrote when it was asked for `lang`."""
    mismatch = find_mismatch(outputs, lang)
    if mismatch:
        logger.warning(
            f"The teacher {name!r} should write {english_name(lang)}, but {mismatch}, such as {mismatch.example!r}. "
            "Check its direction, prefix or language code."
        )


def likeness_to(lang: str, languages: Sequence[str], pieces: Sequence[str]) -> np.ndarray:
    """For each piece of a word, 1 unless another of the `languages` is likelier than `lang`, and then their ratio."""
    own = _labels_of(lang)
    rivals = frozenset[str]().union(*map(_labels_of, languages)) - own
    likeness = np.ones(len(pieces))
    if not own or not rivals:
        return likeness

    for place, piece in enumerate(pieces):
        ranking = _identifier().rank(piece)
        ours, theirs = (next(share for label, share in ranking if label in labels) for labels in (own, rivals))
        likeness[place] = 1.0 if ours >= theirs else ours / theirs
    return likeness


def _is_long_enough(text: str) -> bool:
    return len("".join(_LETTERS.findall(text)).encode()) >= _LEAST_LETTER_BYTES


def _sample(text: Dataset, lang: str) -> list[str]:
    """Rows from all over a text."""
    rows = range(0, len(text), math.ceil(len(text) / _SAMPLE_ROWS))
    return list(sentences_in(text.select(rows, keep_in_memory=True), lang))


def _are_swapped(sources: Sequence[str], targets: Sequence[str], source_lang: str, target_lang: str) -> bool:
    """Each language that the identifier knows is missing from its own side, and fits the other."""

    def rules_out(texts: Sequence[str], lang: str) -> bool:
        mismatch = find_mismatch(texts, lang)
        return mismatch is not None and mismatch.is_most

    def run_together(texts: Sequence[str]) -> list[str]:
        """Short messages cannot be judged one by one."""
        return [" ".join(texts[start::_JOINED_TEXTS]) for start in range(min(_JOINED_TEXTS, len(texts)))]

    sources, targets = run_together(sources), run_together(targets)
    sides = [(sources, targets, source_lang), (targets, sources, target_lang)]
    known = [(own, other, lang) for own, other, lang in sides if _labels_of(lang)]
    return bool(known) and all(rules_out(own, lang) and not rules_out(other, lang) for own, other, lang in known)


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
