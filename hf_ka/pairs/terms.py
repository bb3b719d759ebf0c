"""Pairs that teach a glossary: each term by itself, and in the place of another term in some of the user's pairs."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hf_ka.translation.glossary import WORD_LETTER, Glossary, Term

_MOST_FRAMES = 8  # for one term
_LONGEST_FRAME = 80  # characters of its source. A long sentence costs more to train on, and teaches the term no better
_SMALLEST_BUDGET = 1000  # pairs
_ENDING = 2  # letters

_Kind = tuple[bool, str]  # whether a word has a capital, and its ending


class _Frame(NamedTuple):
    """A pair with a gap on each side, where a term and its target stood."""

    source: tuple[str, str]  # before the gap, and after it
    target: tuple[str, str]

    def filled(self, term: str, target: str) -> tuple[str, str]:
        return _fill(self.source, term), _fill(self.target, target)


def term_pairs(glossary: Glossary, pairs: Sequence[tuple[str, str]], seed: int) -> list[tuple[str, str]]:
    """About as many as the user's `pairs`. Of a glossary too large for that, the terms in those pairs go first."""
    occurring, used, frames = _survey(glossary, pairs)
    draw = random.Random(seed)

    budget = max(len(pairs), _SMALLEST_BUDGET)
    terms = draw.sample(glossary.terms, len(glossary.terms))
    terms = sorted(terms, key=lambda term: term not in occurring)[:budget]
    frames_a_term = min(budget // len(terms), _MOST_FRAMES)

    made = []
    for term in terms:
        target = max(term.accepted, key=lambda target: used[term, target])  # the first, if the pairs use none
        made.append((term.source, target))
        made += [frame.filled(term.source, target) for frame in _frames_for(target, frames, frames_a_term, draw)]
    return made


def _kinds_of(target: str) -> list[_Kind]:
    """From the narrowest. Words with the same capital and ending tend to be of one class and gender."""
    return [(target[0].isupper(), target[max(len(target) - letters, 0) :]) for letters in range(_ENDING, -1, -1)]


def _survey(
    glossary: Glossary, pairs: Iterable[tuple[str, str]]
) -> tuple[set[Term], Counter[tuple[Term, str]], dict[_Kind, list[_Frame]]]:
    """The terms that the pairs have, how often they use each target, and the frames that they offer."""
    occurring = set()
    used: Counter[tuple[Term, str]] = Counter()
    frames = defaultdict(list)
    for source, translation in pairs:
        found = glossary.find(source)
        for one in found:
            occurring.add(one.term)
            is_plain = source[one.start : one.end].casefold() == one.term.source.casefold()  # and not a plural
            stands_once = [other.term for other in found].count(one.term) == 1

            for target in one.term.accepted:
                used[one.term, target] += target.casefold() in translation.casefold()
                around = _around(target, translation)
                if around and is_plain and stands_once and len(source) <= _LONGEST_FRAME:
                    for kind in _kinds_of(target):
                        frames[kind].append(_Frame((source[: one.start], source[one.end :]), around))
    return occurring, used, frames


def _around(word: str, text: str) -> tuple[str, str] | None:
    """The text before and after the word, if it has that just once, and whole."""
    if text.count(word) != 1:
        return None
    before, _, after = text.partition(word)
    return None if WORD_LETTER.search(before[-1:] + after[:1]) else (before, after)


def _frames_for(target: str, frames: dict[_Kind, list[_Frame]], count: int, draw: random.Random) -> list[_Frame]:
    chosen: dict[_Frame, None] = {}
    for kind in _kinds_of(target):
        fitting = frames.get(kind, [])
        chosen |= dict.fromkeys(draw.sample(fitting, min(count, len(fitting))))
    return list(chosen)[:count]


def _fill(gap: tuple[str, str], words: str) -> str:
    before, after = gap
    return before + (words if before or not words.islower() else words.capitalize()) + after
