"""Text of the model's old domains and pairs, which every training of a run goes over again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np
from datasets import Dataset
from transformers import PreTrainedModel

from hf_ka.corpus.building import CorpusBuilder, as_dataset, without_long_lines
from hf_ka.corpus.corpus import BLOCK_ROWS, Corpus
from hf_ka.corpus.held_out import HeldOut
from hf_ka.data.pairs import sentences_in
from hf_ka.models.codec import Codec, longest_side
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.progress import progress
from hf_ka.synthetic.cache import TranslationCache
from hf_ka.synthetic.filters import loops

_EPOCHS_WORTH = 3  # of replayed text is prepared. More would cost translating, and add little


@dataclass(frozen=True)
class ReplaySet:
    name: str
    text: Dataset  # pairs in a `translation` column, or sources alone in `text`
    share: float  # of the training
    codec: Codec  # the student's
    incoming_codec: Codec  # that of the model as it came; a surgery makes the two differ

    @property
    def needs_translating(self) -> bool:
        return "text" in self.text.column_names


@dataclass(frozen=True)
class IncomingModel:
    """The model as it came, which says what the translations of old sources should stay."""

    load: Callable[[], PreTrainedModel]  # not called for what the cache has
    cache: TranslationCache

    def translations(self, codec: Codec, sources: list[str]) -> list[str]:
        return self.cache.translations([repr(codec.direction)], partial(self._translate, codec), sources)

    def _translate(self, codec: Codec, sources: list[str]) -> list[str]:
        model = self.load()
        longest = max(map(len, codec.encode_sources(sources)), default=0)
        return translate(model, codec, sources, max_length=generation_limit(model, expected=longest)).texts


def sampled(sets: Sequence[ReplaySet], corpus: Corpus, seed: int, growth: float = 1.0) -> list[ReplaySet]:
    """As much of each set as a training can use whose own text is `growth` times the corpus."""
    own_characters = sum(len(part.rows) * fmean(map(len, corpus.first_block(part).sources)) for part in corpus.parts)
    own_share = 1 - sum(replay.share for replay in sets)

    samples = []
    for number, replay in enumerate(sets):
        if replay.needs_translating:
            limit = longest_side(replay.codec.config)
            replay = replace(replay, text=without_long_lines(replay.text, replay.codec.encode_sources, limit))
        characters = _EPOCHS_WORTH * growth * own_characters * replay.share / own_share
        order = np.random.default_rng([seed, number]).permutation(len(replay.text))
        some = replay.text.select(order[:BLOCK_ROWS], keep_in_memory=True)
        rows = math.ceil(characters / fmean(map(len, sentences_in(some, replay.codec.direction.source_lang))))
        samples.append(replace(replay, text=replay.text.select(np.sort(order[:rows]), keep_in_memory=True)))
    return samples


def with_replay(
    corpus: Corpus, sets: Sequence[ReplaySet], incoming: IncomingModel, held_out: HeldOut, max_length: int
) -> Corpus:
    """The user's pairs, and then the replayed ones."""
    builder = CorpusBuilder(corpus.parts[0].codec.config, max_length).add_corpus(corpus)
    for replay in sets:
        text = _translated(replay, incoming, held_out) if replay.needs_translating else replay.text
        if len(text):
            builder.add_text(replay.codec, text, replay.name, replay.share, spelled_only=True)
    return builder.finish()


def _translated(replay: ReplaySet, incoming: IncomingModel, held_out: HeldOut) -> Dataset:
    pairs = []
    with progress(desc=f"Translating {replay.name} to replay it", total=len(replay.text), unit="sentence") as bar:
        for block in replay.text.iter(BLOCK_ROWS):
            sources = block["text"]
            for source, output in zip(sources, incoming.translations(replay.incoming_codec, sources), strict=True):
                if output.strip() and not loops(source, output) and not held_out.forbids([output]):
                    pairs.append((source, output))
            bar.update(len(sources))
    return as_dataset(pairs, replay.codec.direction)
