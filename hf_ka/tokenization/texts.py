"""Each language's text as one segmenter meets it: a stream, and a sample of bounded size."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from hf_ka.data.pairs import iter_pairs
from hf_ka.languages import same_language, split_pair
from hf_ka.progress import progress
from hf_ka.tokenization.segmenters import Segmenter

SAMPLE = 50_000  # distinct sentences of a language that vocabularies are trained and priced on
BATCH = 1_000
RAREST = 2e-7  # rarer characters are the noise of a large corpus, and get no row


@dataclass
class Text:
    language: str
    side: str
    is_new: bool
    columns: list[tuple[Any, str, int, bool]] = field(default_factory=list)  # dataset, pair, position, pair is new
    sample: list[str] = field(default_factory=list)  # in random order
    characters: set[str] = field(default_factory=set)  # of a new language, after normalisation

    @property
    def in_new_pair(self) -> bool:
        return any(is_new for *_, is_new in self.columns)

    @property
    def weight(self) -> int:
        """The old pairs that depend on this language: a change to the English of en-de and en-fr harms both."""
        return max(sum(not is_new for *_, is_new in self.columns), 1)

    def stream(self) -> Iterator[list[str]]:
        for dataset, pair, position, _ in self.columns:
            with progress(desc=f"Reading {self.language} of {pair}", total=len(dataset), unit="pair") as bar:
                for batch in iter_pairs(dataset, *split_pair(pair)):
                    yield batch[position]
                    bar.update(len(batch[position]))

    def sampled(self) -> Iterator[list[str]]:
        return (self.sample[start : start + BATCH] for start in range(0, len(self.sample), BATCH))

    def evidence(self) -> Iterator[list[str]]:
        """All of the text. A small one is given without repeats: multi-way corpora repeat their English."""
        return self.sampled() if len(self.sample) < SAMPLE else self.stream()

    def scan(self, segmenter: Segmenter, seed: int) -> None:
        """Keep the sentences with the lowest hashes, a sample that depends on neither order nor repeats."""
        salt, counts = str(seed).encode(), Counter[str]()
        lowest: dict[bytes, str] = {}
        for batch in self.stream():
            lowest |= {hashlib.blake2b(salt + line.encode(), digest_size=8).digest(): line for line in batch}
            if len(lowest) > 2 * SAMPLE:
                lowest = dict(sorted(lowest.items())[:SAMPLE])
            if self.is_new:
                counts.update("".join(word for line in batch for word in segmenter.words(line)))
        self.sample = [line for _, line in sorted(lowest.items())[:SAMPLE]]
        floor = RAREST * counts.total()
        self.characters = {character for character, count in counts.items() if count >= floor and character != "\0"}


def gather_texts(
    old: Mapping[str, Any], new: Mapping[str, Any], sides: Collection[str], knows: Callable[[str, str], bool]
) -> list[Text]:
    """Group the corpora's columns by side and language. `knows(language, side)` tells old from new."""
    texts: list[Text] = []
    for pair, dataset in {**old, **new}.items():
        for position, language in enumerate(split_pair(pair)):
            side = "both" if "both" in sides else ("source", "target")[position]
            text = next((t for t in texts if t.side == side and same_language(t.language, language)), None)
            if text is None:
                texts.append(text := Text(language, side, not knows(language, side)))
            text.columns.append((dataset, pair, position, pair in new))
    return texts
