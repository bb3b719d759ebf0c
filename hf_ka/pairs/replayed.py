"""Text of the model's old domains and pairs, which every training of a round goes over again."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from datasets import Dataset

from hf_ka.corpus.building import CorpusBuilder, as_dataset, without_long_lines
from hf_ka.corpus.corpus import BLOCK_ROWS, Corpus, PairOrigin
from hf_ka.data.pairs import sentences_in
from hf_ka.models.codec import Codec, longest_side
from hf_ka.pairs.filters import FilterChain
from hf_ka.progress import progress

_EPOCHS_WORTH = 3  # of replayed text is prepared. More would cost translating, and add little

Translate = Callable[[str, list[str]], list[str]]  # the name of a set and its sources, to their translations


@dataclass(frozen=True)
class ReplaySet:
    name: str
    text: Dataset  # pairs in a `translation` column, or sources alone in `text`
    share: float  # of the training
    codec: Codec
    origin: PairOrigin = PairOrigin.REPLAYED

    @property
    def needs_translating(self) -> bool:
        return "text" in self.text.column_names


def sampled(sets: Sequence[ReplaySet], corpus: Corpus, seed: int, growth: float = 1.0) -> list[ReplaySet]:
    """As much of each set as a training can use whose own text is `growth` times the corpus."""
    own_characters = sum(len(part.rows) * fmean(map(len, corpus.first_block(part).sources)) for part in corpus.parts)
    own_share = 1 - sum(replay.share for replay in sets)

    samples = []
    for number, replay in enumerate(sets):
        text = replay.text
        if replay.needs_translating:
            text = without_long_lines(text, replay.codec.encode_sources, longest_side(replay.codec.config))

        characters = _EPOCHS_WORTH * growth * own_characters * replay.share / own_share
        order = np.random.default_rng([seed, number]).permutation(len(text))
        some = text.select(order[:BLOCK_ROWS], keep_in_memory=True)
        rows = math.ceil(characters / fmean(map(len, sentences_in(some, replay.codec.direction.source_lang))))
        samples.append(replace(replay, text=text.select(np.sort(order[:rows]), keep_in_memory=True)))
    return samples


def with_replay(
    corpus: Corpus, sets: Sequence[ReplaySet], translate: Translate, chain: FilterChain, max_length: int
) -> Corpus:
    """The user's pairs, and then the replayed ones. The model as it came is to `translate` sources that stand alone."""
    builder = CorpusBuilder(corpus.parts[0].codec.config, max_length).add_corpus(corpus)
    for replay in sets:
        text, origin = replay.text, replay.origin
        if replay.needs_translating:
            origin = PairOrigin.SELF_TRANSLATED
            text = as_dataset(chain.passing(_translated(replay, translate), origin), replay.codec.direction)
        if len(text):
            builder.add_text(replay.codec, text, replay.name, origin, replay.share, spelled_only=True)
    return builder.finish()


def _translated(replay: ReplaySet, translate: Translate) -> Iterator[tuple[str, str]]:
    with progress(desc=f"Translating {replay.name} to replay it", total=len(replay.text), unit="sentence") as bar:
        for block in replay.text.iter(BLOCK_ROWS):
            yield from zip(block["text"], translate(replay.name, block["text"]), strict=True)
            bar.update(len(block["text"]))
