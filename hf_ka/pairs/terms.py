"""Pairs that teach a glossary: each term by itself, in lists, and in the place of another in the user's pairs."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hf_ka.translation.glossary import WORD_LETTER, Glossary, Term

_MOST_FRAMES, _MOST_LISTS = 8, 12  # for one term
_LIST_LENGTH = 4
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
    pairs_a_term = budget // len(terms)
    frames_a_term = min(max(pairs_a_term // 2, 1), _MOST_FRAMES)

    # Of several targets, the one that the pairs use most, or else the first.
    bare = [(term.source, max(term.accepted, key=lambda target: used[term, target])) for term in terms]
    made = list(bare)
    for term, target in bare:
        made += [frame.filled(term, target) for frame in _frames_for(target, frames, frames_a_term, draw)]
    for _ in range(min(_LIST_LENGTH * (pairs_a_term - 1), _MOST_LISTS)):
        made += _in_lists(draw.sample(bare, len(bare)))
    return list(dict.fromkeys(made))


def _in_lists(bare: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """In a sentence, few tokens are a term's. In a list nearly all are, and each time beside other words."""
    groups = [bare[start : start + _LIST_LENGTH] for start in range(0, len(bare), _LIST_LENGTH)]
    return [(", ".join(term for term, _ in group), ", ".join(target for _, target in group)) for group in groups]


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
