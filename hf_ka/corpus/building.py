"""Tokenise text, or take a script's tokenised rows, into a `Corpus`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np
from datasets import Dataset
from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.corpus.corpus import Corpus, PairOrigin, Part, blocks_of
from hf_ka.corpus.given import TextData, TokenisedData, TokenisedRow, is_tokenised, texts_by_name
from hf_ka.corpus.ragged import RaggedWriter
from hf_ka.data.building import dataset_of_pairs
from hf_ka.data.pairs import iter_pairs, sentences_in
from hf_ka.errors import HfKaError
from hf_ka.languages import pair_name
from hf_ka.models.codec import IGNORE, Codec, Markers, codec_for, codecs_for, max_positions
from hf_ka.models.directions import Direction
from hf_ka.progress import progress
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


@dataclass(frozen=True)
class CorpusSettings:
    """How the student reads its data."""

    pair: str | None = None  # of a corpus that is not given by pair
    markers: Markers = field(default_factory=Markers)
    max_length: int = 512  # tokens a side
    spelled_only: bool = False  # leave out the pairs that hold <unk>


def build_corpus(
    data: Corpus | TextData | TokenisedData,
    config: PretrainedConfig,
    tokenizer: PreTrainedTokenizerBase,
    settings: CorpusSettings,
) -> Corpus:
    """From text (one corpus, or a mapping by pair) or from a script's tokenised dataset."""
    if isinstance(data, Corpus):
        return data

    builder = CorpusBuilder(config, settings.max_length)
    if is_tokenised(data):
        codec = _codec_of_tokenised(config, tokenizer, settings)
        return builder.add_tokenised(codec, data).finish()

    if hasattr(data, "__iter__") and not hasattr(data, "__len__"):
        raise HfKaError("A streamed dataset cannot be used: the store needs fixed rows. Load it without streaming.")
    texts = texts_by_name(data, settings.pair)
    for name, codec in codecs_for(config, tokenizer, texts, settings.markers).items():
        builder.add_text(codec, texts[name], name, spelled_only=settings.spelled_only)
    return builder.finish()


def as_dataset(pairs: Iterable[tuple[str, str]], direction: Direction) -> Dataset:
    return dataset_of_pairs(pairs, direction.source_lang, direction.target_lang)


def without_long_lines(text: Dataset, encode: Callable[[list[str]], list[list[int]]], limit: int) -> Dataset:
    """Text in one language, less the lines of more than `limit` tokens, which no model should be asked to translate."""
    # No token is shorter than a byte, so most lines need not be tokenised.
    room = limit - len(encode([""])[0]) - 1
    fits = [len(line.encode()) <= room or len(encode([line])[0]) <= limit for line in sentences_in(text, "")]
    if not any(fits):
        raise HfKaError(f"Every line of a text has more than {limit} tokens. Put one sentence on a line.")
    if all(fits):
        return text
    logger.warning("Left out %d lines of more than %d tokens.", fits.count(False), limit)
    return text.select(np.flatnonzero(fits), keep_in_memory=True)


def only_pairs(corpus: Corpus, pairs: Collection[str], max_length: int) -> Corpus:
    """The rows of these language pairs."""
    parts = [part for part in corpus.parts if part.pair in pairs]
    builder = CorpusBuilder(corpus.parts[0].codec.config, max_length)
    return builder.add_corpus(replace(corpus, parts=parts, too_long=0, misspelled=0)).finish()


class CorpusBuilder:
    """Pairs with a side longer than `max_length`, or than the model's positions, are dropped and counted."""

    def __init__(self, config: PretrainedConfig, max_length: int, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet  # for pairs that are not the user's
        self._max_length = min(max_length, max_positions(config) or max_length)
        self._sources = RaggedWriter()
        self._labels = RaggedWriter()
        self._parts: list[Part] = []
        self._rows = 0
        self._too_long = 0
        self._misspelled = 0
        self._dropped_before = (0, 0)  # the same two counts of a corpus that is being widened

    def add_text(
        self,
        codec: Codec,
        text: Dataset,
        name: str = "",
        origin: PairOrigin = PairOrigin.GIVEN,
        replay_share: float = 0.0,
        spelled_only: bool = False,
    ) -> Self:
        """With `spelled_only`, pairs that hold <unk> are dropped too: the model would learn to leave a letter out."""
        fits: list[bool] = []
        with progress(desc="Tokenising", total=len(text), unit="pair") as bar:
            for sources, targets in iter_pairs(text, codec.direction.source_lang, codec.direction.target_lang):
                source_ids, labels = codec.encode_sources(sources), codec.encode_targets(targets)
                fits += self._write(source_ids, labels, codec if spelled_only else None)
                bar.update(len(sources))

        if not all(fits):
            text = text.select(np.flatnonzero(fits), keep_in_memory=True)
        self._end_part(Part(codec, range(0), text, name, origin, replay_share))
        return self

    def add_corpus(self, corpus: Corpus) -> Self:
        for part in corpus.parts:
            for rows in blocks_of(part.rows):
                self._write([corpus.sources[row] for row in rows], [corpus.labels[row] for row in rows])
            self._end_part(part)
        self._dropped_before = (corpus.too_long, corpus.misspelled)
        return self

    def add_tokenised(self, codec: Codec, data: TokenisedData) -> Self:
        for rows in progress(blocks_of(range(len(data))), desc="Reading", unit="block"):
            # A Dataset reads many rows at once much faster than one by one.
            examples = data.__getitems__(list(rows)) if isinstance(data, Dataset) else [data[row] for row in rows]
            unpadded = [_unpad(example, row, codec.tokenizer) for row, example in zip(rows, examples, strict=True)]
            self._write([source for source, _ in unpadded], [labels for _, labels in unpadded])
        self._end_part(Part(codec, range(0), None))
        return self

    @property
    def is_empty(self) -> bool:
        return not self._rows

    def finish(self) -> Corpus:
        dropped = []
        if self._too_long:
            dropped.append(f"{_pairs(self._too_long)} with a side of more than {self._max_length} tokens")
        if self._misspelled:
            dropped.append(f"{_pairs(self._misspelled)} with a rare character that the model lacks")
        if not self._rows:
            raise HfKaError(f"No pair is left: the text has only {' and '.join(dropped)}.")
        if dropped and not self._is_quiet:
            logger.warning("Dropped %s.", " and ".join(dropped))

        too_long, misspelled = self._dropped_before
        sources, labels = self._sources.finish(), self._labels.finish()
        return Corpus(self._parts, sources, labels, too_long + self._too_long, misspelled + self._misspelled)

    def _write(
        self, sources: Sequence[list[int]], labels: Sequence[list[int]], must_spell: Codec | None = None
    ) -> list[bool]:
        """Write the pairs that are fit to learn, and say of each whether it was."""
        fits = []
        for source, label in zip(sources, labels, strict=True):
            if max(len(source), len(label)) > self._max_length:
                self._too_long += 1
                fits.append(False)
            elif must_spell is not None and must_spell.misspells(source, label):
                self._misspelled += 1
                fits.append(False)
            else:
                fits.append(True)

        self._sources.extend(list(compress(sources, fits)))
        self._labels.extend(list(compress(labels, fits)))
        self._rows += fits.count(True)
        return fits

    def _end_part(self, part: Part) -> None:
        """`part` gets the rows that were written since the last one."""
        start = self._parts[-1].rows.stop if self._parts else 0
        if self._rows > start:
            self._parts.append(replace(part, rows=range(start, self._rows)))


def _unpad(example: TokenisedRow, row: int, tokenizer: PreTrainedTokenizerBase) -> tuple[list[int], list[int]]:
    """The source ids and the labels of a script's row, without their padding."""
    if "labels" not in example:
        raise HfKaError("The tokenised dataset has no `labels` column. Tokenise the targets with text_target=.")

    source = np.asarray(example["input_ids"])
    if "attention_mask" in example:
        source = source[np.asarray(example["attention_mask"]).astype(bool)]

    labels = np.asarray(example["labels"]).tolist()
    padding = {IGNORE, tokenizer.pad_token_id} - {tokenizer.eos_token_id}
    while labels and labels[-1] in padding:
        labels.pop()

    if not labels or not len(source) or IGNORE in labels:
        raise HfKaError(f"Row {row} has an empty side, or -100 before the end of its labels. Pad on the right only.")
    return source.tolist(), labels


def _codec_of_tokenised(
    config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, settings: CorpusSettings
) -> Codec:
    """The languages come from the settings, else from the tokenizer that the script set up, else stay unknown."""
    pair = settings.pair or _pair_of_tokenizer(tokenizer)
    if pair is None:
        return Codec(config, tokenizer, Direction("", "", settings.markers.prefix or ""))
    return codec_for(config, tokenizer, pair, settings.markers)


def _pair_of_tokenizer(tokenizer: PreTrainedTokenizerBase) -> str | None:
    source_lang = getattr(tokenizer, "src_lang", None) or getattr(tokenizer, "source_lang", None)
    target_lang = getattr(tokenizer, "tgt_lang", None) or getattr(tokenizer, "target_lang", None)
    # With tags, each row names its own target language.
    has_tags = bool(getattr(tokenizer, "supported_language_codes", []))
    if not source_lang or not target_lang or has_tags:
        return None
    return pair_name(str(source_lang), str(target_lang))


def _pairs(count: int) -> str:
    return "1 pair" if count == 1 else f"{count:,} pairs"
