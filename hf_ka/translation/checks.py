"""What can be seen to be wrong with a translation from its text and its source's alone."""

import regex

from hf_ka.translation.doubts import Doubt, Problem
from hf_ka.translation.numbers import changed_numbers
from hf_ka.translation.placeholders import without_placeholders
from hf_ka.translation.units import swapped_units

# Something with a letter in it, four times or more in a row. A single letter needs ten, for the sake of "Aaaah".
_REPEATED = regex.compile(
    r"(?P<part>(?=\W{0,3}\p{L})(?!(.)\2\2).{2,60}?)(?P=part){3,}|(?P<part>\p{L})(?P=part){9,}", regex.I
)
_SPARE_REPEATS = 2  # beyond the source's
_SMALL_WORD = regex.compile(r"(?<![\w<\[=|/-])\p{Ll}{2,}(?![\w>\]=|/-])")
_WORD = regex.compile(r"\p{L}{2,}")
_FEWEST_COPIED = 3  # words in lower case. Fewer may be a name or a command
_COPIED_SHARE = 0.85  # of the source's words
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}]")
_DENSE_LETTERS = 3  # that one of these characters stands for
_LEAST_SHARE = 0.55  # of the source's length
_SHORTEST_JUDGED = 30


def check(source: str, translation: str, source_lang: str, target_lang: str) -> list[Doubt]:
    source, translation = without_placeholders(source), without_placeholders(translation)
    doubts = []

    lost, new = changed_numbers(source, translation)
    if lost or new:
        given, written = (", ".join(dict.fromkeys(one.text for one in side)) or "nothing" for side in (lost, new))
        doubts.append(Doubt(Problem.NUMBER, f"{given} became {written}"))
    for swap in swapped_units(source, translation, source_lang, target_lang):
        doubts.append(Doubt(Problem.UNIT, f"{swap.given} became {swap.written}"))

    repeats = _most_repeats(translation)
    if repeats > _SPARE_REPEATS and repeats > _most_repeats(source) + _SPARE_REPEATS:
        doubts.append(Doubt(Problem.LOOP))
    if _is_copied(source, translation):
        doubts.append(Doubt(Problem.UNTRANSLATED))
    if length_of(source) >= _SHORTEST_JUDGED and length_of(translation) < _LEAST_SHARE * length_of(source):
        doubts.append(Doubt(Problem.SHORT))
    return doubts


def length_of(text: str) -> int:
    """In letters of an alphabet, so that texts in different scripts compare."""
    return len(" ".join(text.split())) + (_DENSE_LETTERS - 1) * len(_DENSE.findall(text))


def without_loops(source: str, translation: str) -> str:
    """With nothing repeated more often than something is in the source."""
    most = _most_repeats(source)
    return _REPEATED.sub(lambda loop: loop[0][: len(loop["part"]) * most], translation)


def _most_repeats(text: str) -> int:
    return max((len(loop[0]) // len(loop["part"]) for loop in _REPEATED.finditer(text)), default=1)


def _is_copied(source: str, translation: str) -> bool:
    """Whether nearly all of the source's words are still there, and little else."""
    given = [word.casefold() for word in _WORD.findall(source)]
    written = {word.casefold() for word in _WORD.findall(translation)}
    copied = [word for word in _SMALL_WORD.findall(source) if word in written]
    is_sentence = source.lstrip()[:1].isupper()
    kept = sum(word in written for word in given)
    return len(set(copied)) + is_sentence >= _FEWEST_COPIED and kept >= _COPIED_SHARE * len(given)
