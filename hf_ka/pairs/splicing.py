"""New source sentences made of old ones, so that a teacher can be asked more than the corpus holds."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hf_ka.corpus.corpus import TextBlock

_TRIES_A_SENTENCE = 4
_MOST_GROWTH = 4  # words by which a splice may exceed the longer of its two sentences


def splices_of(block: TextBlock, per_pair: float, word_swaps: float = 0.0) -> list[str]:
    """The new sources that are made of one block of the corpus, the same each time."""
    spliced = splice(block.sources, round(per_pair * len(block.sources)), seed=block.rows.start)
    return swap_words(spliced, block.sources, word_swaps, seed=block.rows.start) if word_swaps else spliced


def swap_words(sentences: Sequence[str], lenders: Sequence[str], share: float, seed: int) -> list[str]:
    """Put a word of the `lenders` in place of this `share` of the inner words.

    Every word is as likely as any other, so the rare ones, which a student knows least, get many new contexts.
    """
    words = sorted({word for sentence in lenders for word in sentence.split()[1:-1]})
    draw = random.Random(seed)

    swapped = []
    for sentence in sentences:
        own = sentence.split(" ")
        for place in range(1, len(own) - 1):
            if words and draw.random() < share:
                own[place] = draw.choice(words)
        swapped.append(" ".join(own))
    return swapped


class _Joint(NamedTuple):
    """A place inside a sentence."""

    words: list[str]
    place: int


def splice(sentences: Sequence[str], count: int, seed: int) -> list[str]:
    """Up to `count` different sentences, none of them given.

    Each begins as one sentence, and at a word that another has too, goes on as that one. Text without spaces is cut at
    characters.
    """
    with_spaces = [sentence for sentence in sentences if " " in sentence]
    separator = " " if 2 * len(with_spaces) > len(sentences) else ""

    joints_by_word = defaultdict(list)
    for sentence in sentences:
        words = sentence.split() if separator else list(sentence)
        for place in range(1, len(words) - 1):
            joints_by_word[words[place]].append(_Joint(words, place))
    shared = [joint for joints in joints_by_word.values() if len(joints) > 1 for joint in joints]
    if not shared:
        return []

    draw = random.Random(seed)
    known = set(sentences)
    made: list[str] = []
    for _ in range(_TRIES_A_SENTENCE * count):
        head = draw.choice(shared)
        tail = draw.choice(joints_by_word[head.words[head.place]])
        words = head.words[: head.place] + tail.words[tail.place :]

        text = separator.join(words)
        if text not in known and len(words) <= max(len(head.words), len(tail.words)) + _MOST_GROWTH:
            known.add(text)
            made.append(text)
        if len(made) == count:
            break
    return made
