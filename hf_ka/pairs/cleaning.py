"""Find the dirt in a user's pairs. A new rule is a function and a row in `RULES`.

Hard pairs are what a model needs most, so each rule drops only what it is sure of.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import regex

from hf_ka.corpus.language_check import is_in_another_language
from hf_ka.data.formats.po import is_key
from hf_ka.data.pairs import PairList
from hf_ka.languages import language_of
from hf_ka.pairs.misaligned import CUT_OFF, SourceUse, find_misaligned
from hf_ka.translation.placeholders import find_placeholders

SHIFTED = "shifted by a line"
REPEATED = "repeated"
TOKENISED = "tokenised"
UNTRANSLATED = "untranslated"
WRONG_LANGUAGE = "in the wrong language"

_SAMPLE_PAIRS = 5000
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|\p{L}[\p{L}\p{M}'’-]*")
_LONGEST_NAME = 6  # words
_LOOSE_STOP = regex.compile(r"(?<=[\w)\"]) [.,](?= |$)")
_ATTACHED_STOP = regex.compile(r"\w{3}(?:,(?= )|\.$)")
_ENDS_A_SENTENCE = regex.compile(r"[\p{Sentence_Terminal}:…][\p{Pe}\p{Pf}\p{Pi}\"']*$")

_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3])  # lines by which the sides may be out of step
_MOST_LENGTH_COST = 0.6  # of one pair, in the logarithm of its ratio
_COST_OF_A_SHIFT = 3.0


class Usual(NamedTuple):
    """What the corpus's pairs are like."""

    source_lang: str
    target_lang: str
    ratio: float  # characters of target for each of the source
    translated_words: frozenset[str]  # of the sources, which the targets mostly do not repeat
    checks_languages: bool


def _is_a_key(source: str, target: str, usual: Usual) -> bool:
    is_term = "." not in source and " " not in target and len(target) > len(source) / 2  # column_name, Spaltenname
    return is_key(source) and not is_term and not is_key(target) and source.casefold() not in target.casefold()


def _is_untranslated(source: str, target: str, usual: Usual) -> bool:
    """Names, codes and single words may rightly be the same in both languages."""
    if source.casefold().split() != target.casefold().split():
        return False
    if language_of(usual.source_lang) == language_of(usual.target_lang):
        return False

    words = _WORD.findall(_without_placeholders(source))
    common = [word for word in words if not word[0].isupper()]
    if len(words) > _LONGEST_NAME or (len(words) > 1 and _ENDS_A_SENTENCE.search(source) and len(common) > 1):
        return True
    return len(words) > 1 and 2 * len(common) >= len(words) and not usual.translated_words.isdisjoint(common)


def _is_in_the_wrong_language(source: str, target: str, usual: Usual) -> bool:
    if not usual.checks_languages:
        return False
    # What both sides share is names and code, and says nothing of their languages.
    ours, theirs = (_WORD.findall(_without_placeholders(side)) for side in (source, target))
    shared = set(ours) & set(theirs)
    sides = ((ours, usual.source_lang), (theirs, usual.target_lang))
    return any(is_in_another_language(" ".join(w for w in words if w not in shared), lang) for words, lang in sides)


def _is_tokenised(source: str, target: str, usual: Usual) -> bool:
    return any(
        side.endswith(" .") and _LOOSE_STOP.search(side) and not _ATTACHED_STOP.search(side)
        for side in (source, target)
    )


def _is_cut_off(source: str, target: str, usual: Usual) -> bool:
    """One side is far too short, or the target is short and stops in mid-sentence."""
    expected = len(source) * usual.ratio
    if min(expected, len(target)) + 15 < max(expected, len(target)) / 3:
        return True
    stops_early = _ENDS_A_SENTENCE.search(source) is not None and not _ENDS_A_SENTENCE.search(target)
    return stops_early and len(target) < 0.7 * expected and expected > 20


RULES: list[tuple[str, Callable[[str, str, Usual], bool]]] = [
    ("a message key", _is_a_key),
    (UNTRANSLATED, _is_untranslated),
    (WRONG_LANGUAGE, _is_in_the_wrong_language),
    (TOKENISED, _is_tokenised),
    (CUT_OFF, _is_cut_off),
]


def find_dirt(
    pairs: PairList,
    languages: tuple[str, str],
    source_use: SourceUse | None = None,
    is_judged: np.ndarray | None = None,
    checks_languages: bool = True,
) -> dict[int, str]:
    """The reason for each row that should go. Rows that are not judged only help to learn what is usual."""
    is_judged = np.ones(len(pairs), bool) if is_judged is None else is_judged
    usual = _usual_in(pairs, languages, checks_languages)
    is_shifted, is_first = _shifted(pairs, usual.ratio), _are_first(pairs)

    reasons = {}
    for row in map(int, np.flatnonzero(is_judged)):
        pair = pairs[row]
        reason = next((why for why, breaks in RULES if breaks(*pair, usual)), "") if is_first[row] else REPEATED
        if reason or is_shifted[row]:
            reasons[row] = SHIFTED if is_shifted[row] else reason

    rest = np.setdiff1d(np.flatnonzero(is_first), np.array(list(reasons), int))
    judged = np.flatnonzero(is_judged[rest])
    wrong = find_misaligned(pairs.select(rest), judged, source_use, lambda pair: not _is_cut_off(*pair, usual))
    # Two sides that are the same do belong together, however unusual that is.
    reasons |= {int(rest[place]): why for place, why in wrong.items() if len(set(pairs[rest[place]])) > 1}
    return dict(sorted(reasons.items()))


def _are_first(pairs: PairList) -> np.ndarray:
    """False for each pair that repeats an earlier one."""
    hashes = np.fromiter((hash(tuple(" ".join(side.split()) for side in pair)) for pair in pairs), np.int64, len(pairs))
    is_first = np.zeros(len(pairs), bool)
    is_first[np.unique(hashes, return_index=True)[1]] = True
    return is_first


def _usual_in(pairs: PairList, languages: tuple[str, str], checks_languages: bool) -> Usual:
    sample = [
        pair for pair in pairs.select(slice(0, None, math.ceil(len(pairs) / _SAMPLE_PAIRS))) if pair[0] != pair[1]
    ]
    ratio = float(np.median([len(target) / len(source) for source, target in sample] or [1.0]))

    lead = Counter[str]()  # of the pairs that translate a word, over those that repeat it
    for source, target in sample:
        repeated = set(_WORD.findall(target.casefold()))
        for word in set(_WORD.findall(source.casefold())):
            lead[word] += -1 if word in repeated else 1
    return Usual(*languages, ratio, frozenset(word for word, count in lead.items() if count > 1), checks_languages)


def _without_placeholders(text: str) -> str:
    for span in reversed(find_placeholders(text)):
        text = f"{text[: span.start]} {text[span.end :]}"
    return text


def _shifted(pairs: PairList, ratio: float) -> np.ndarray:
    """True over each stretch whose targets have the lengths of neighbouring sources (Gale and Church 1993)."""
    sources, targets = (np.log(np.fromiter((len(pair[side]) for pair in pairs), np.float32)) for side in (0, 1))
    fits = [np.abs(targets - np.roll(sources, -offset) - math.log(ratio)) for offset in _OFFSETS]
    costs = np.minimum(np.column_stack(fits), _MOST_LENGTH_COST)

    # Viterbi: the cheapest offset for each row, where a change of offset has a cost.
    totals = np.where(_OFFSETS == 0, 0.0, _COST_OF_A_SHIFT)
    stays = np.zeros(costs.shape, bool)
    cheapest = np.zeros(len(pairs), np.int8)
    for row, cost in enumerate(costs):
        cheapest[row] = totals.argmin()
        after_a_change = totals[cheapest[row]] + _COST_OF_A_SHIFT
        stays[row] = totals <= after_a_change
        totals = np.minimum(totals, after_a_change) + cost

    path = np.zeros(len(pairs), np.int8)
    offset = totals.argmin()
    for row in reversed(range(len(pairs))):
        path[row] = offset
        offset = offset if stays[row, offset] else cheapest[row]

    # Among pairs that are simply wrong, some offset fits a little better by chance.
    for rows in np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(path)) + 1):
        if costs[rows, path[rows[0]]].sum() > 0.7 * costs[rows, 0].sum():
            path[rows] = 0
    return path != 0
