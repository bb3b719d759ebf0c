"""Each language's text as one segmenter meets it: a stream, and a sample of bounded size."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from datasets import Dataset

from hf_ka.data import CorpusSource, load_parallel
from hf_ka.data.pairs import iter_pairs
from hf_ka.errors import HfKaError
from hf_ka.languages import same_language, split_pair
from hf_ka.models.directions import Direction
from hf_ka.progress import progress
from hf_ka.tokenization.vocabulary.segmenters import Segmenter
from hf_ka.tokenization.vocabulary.tables import Side

SAMPLE_SIZE = 50_000  # distinct sentences of a language, on which pieces are trained and their savings estimated
BATCH = 1_000  # sentences that are segmented at once
MIN_CHARACTER_SHARE = 2e-7  # rarer characters are the noise of a large corpus, and get no row

KnownLanguages = Mapping[Side, Sequence[str]]  # the languages that the model has on each side


@dataclass(frozen=True)
class Column:
    """The sources or the targets of one pair's corpus."""

    dataset: Dataset
    pair: str
    position: int  # 0 for the sources, 1 for the targets
    in_new_pair: bool


@dataclass
class LanguageText:
    """All the text of one language that one segmenter cuts. `scan` fills in `sample` and `characters`."""

    language: str
    side: Side
    is_new: bool  # the model lacks this language on this side
    columns: list[Column] = field(default_factory=list)
    sample: list[str] = field(default_factory=list)  # in random order
    characters: set[str] = field(default_factory=set)  # of a new language, after normalisation

    @property
    def in_new_pair(self) -> bool:
        return any(column.in_new_pair for column in self.columns)

    @property
    def weight(self) -> int:
        """How many old pairs depend on this language: a change to the English of en-de and en-fr harms both."""
        old_columns = [column for column in self.columns if not column.in_new_pair]
        return max(len(old_columns), 1)

    def stream(self) -> Iterator[list[str]]:
        """All of the text, in batches."""
        for column in self.columns:
            description = f"Reading {self.language} of {column.pair}"
            with progress(desc=description, total=len(column.dataset), unit="pair") as bar:
                for batch in iter_pairs(column.dataset, *split_pair(column.pair)):
                    lines = batch[column.position]
                    yield lines
                    bar.update(len(lines))

    def sample_batches(self) -> Iterator[list[str]]:
        for start in range(0, len(self.sample), BATCH):
            yield self.sample[start : start + BATCH]

    def batches_to_count(self) -> Iterator[list[str]]:
        """All of the text. A small one is given without repeats, because multi-way corpora repeat their English."""
        if len(self.sample) < SAMPLE_SIZE:
            return self.sample_batches()
        return self.stream()

    def scan(self, segmenter: Segmenter, seed: int) -> None:
        """Read the text once, to draw the sample and to find a new language's characters.

        The sample is the sentences with the lowest hashes, so it depends on neither their order nor their repeats.
        """
        salt = str(seed).encode()
        by_hash: dict[bytes, str] = {}
        character_counts = Counter[str]()
        for batch in self.stream():
            for line in batch:
                by_hash[hashlib.blake2b(salt + line.encode(), digest_size=8).digest()] = line
                if self.is_new:
                    character_counts.update("".join(segmenter.words(line)))
            if len(by_hash) > 2 * SAMPLE_SIZE:
                by_hash = _lowest_hashes(by_hash)

        self.sample = list(_lowest_hashes(by_hash).values())

        min_count = MIN_CHARACTER_SHARE * character_counts.total()
        self.characters = {character for character, count in character_counts.items() if count >= min_count}
        self.characters.discard("\0")


def _lowest_hashes(by_hash: Mapping[bytes, str]) -> dict[bytes, str]:
    return dict(sorted(by_hash.items())[:SAMPLE_SIZE])


def known_languages(directions: Sequence[Direction], sides: Collection[Side]) -> KnownLanguages:
    """The languages of the model's directions, by side. A model that names none at all is taken to know English."""
    sources = [direction.source_lang for direction in directions] or ["en"]
    targets = [direction.target_lang for direction in directions] or ["en"]
    by_side = {Side.SOURCE: sources, Side.TARGET: targets, Side.BOTH: sources + targets}
    return {side: by_side[side] for side in sides}


def read_texts(
    old: Mapping[str, CorpusSource],
    new: Mapping[str, CorpusSource],
    segmenters: Mapping[Side, Segmenter],
    known: KnownLanguages,
    seed: int,
) -> list[LanguageText]:
    """Load the corpora, group their columns by side and language, and scan each group."""
    texts: list[LanguageText] = []
    for pair, source in {**old, **new}.items():
        languages = split_pair(pair)
        dataset = load_parallel(source, *languages)
        sides = (Side.BOTH, Side.BOTH) if Side.BOTH in segmenters else (Side.SOURCE, Side.TARGET)

        for position, (language, side) in enumerate(zip(languages, sides, strict=True)):
            text = _find_text(texts, language, side)
            if text is None:
                is_known = any(same_language(language, other) for other in known[side])
                text = LanguageText(language, side, is_new=not is_known)
                texts.append(text)
            text.columns.append(Column(dataset, pair, position, in_new_pair=pair in new))

    for text in texts:
        segmenter = segmenters[text.side]
        text.scan(segmenter, seed)
        if not any(segmenter.words(line) for line in text.sample):
            raise HfKaError(f"The corpus of {text.columns[0].pair} is empty in {text.language}. Give one with text.")
    return texts


def sides_lacking_text(texts: Sequence[LanguageText], known: KnownLanguages) -> set[Side]:
    """The sides that have a known language for which no text was given."""
    lacking = set()
    for side, languages in known.items():
        if any(_find_text(texts, language, side) is None for language in languages):
            lacking.add(side)
    return lacking


def _find_text(texts: Sequence[LanguageText], language: str, side: Side) -> LanguageText | None:
    for text in texts:
        if text.side == side and same_language(text.language, language):
            return text
    return None
