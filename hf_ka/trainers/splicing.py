"""New source sentences made of old ones, so that a teacher can be asked more than the corpus holds."""

import random
from collections import defaultdict
from collections.abc import Sequence


def splice(sentences: Sequence[str], count: int, seed: int) -> list[str]:
    """Up to `count` different sentences, none of them given. Each begins as one sentence, and at a word that
    another has too, goes on as that one. Text without spaces is cut at characters."""
    spaced = 2 * sum(" " in sentence for sentence in sentences) > len(sentences)
    units = [sentence.split() if spaced else list(sentence) for sentence in sentences]
    places = defaultdict(list)
    for words in units:
        for place, word in enumerate(words[1:-1], 1):
            places[word].append((words, place))
    joints = [spot for spots in places.values() if len(spots) > 1 for spot in spots]
    draw, known, made = random.Random(seed), set(sentences), []
    for _ in range(4 * count if joints else 0):
        head, cut = draw.choice(joints)
        tail, start = draw.choice(places[head[cut]])
        words = head[:cut] + tail[start:]
        text = (" " if spaced else "").join(words)
        if text not in known and len(words) <= max(len(head), len(tail)) + 4:
            known.add(text)
            made.append(text)
            if len(made) == count:
                break
    return made
