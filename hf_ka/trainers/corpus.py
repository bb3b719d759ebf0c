"""Training data as the student reads it: ids for every pair, with the text at hand for teachers."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset, DatasetDict

from hf_ka.corpus.ragged import Ragged, RaggedWriter
from hf_ka.data import load_parallel
from hf_ka.data.pairs import iter_pairs
from hf_ka.errors import HfKaError
from hf_ka.languages import pair_name, split_pair
from hf_ka.models.codec import IGNORE, Codec, max_positions
from hf_ka.models.directions import Direction, resolve_direction
from hf_ka.progress import progress
from hf_ka.trainers.options import KAOptions

logger = logging.getLogger(__name__)
_BLOCK = 1000


def is_tokenised(data: Any) -> bool:
    if isinstance(data, Dataset):
        return "input_ids" in data.column_names
    if isinstance(data, str | Mapping) or not hasattr(data, "__getitem__") or not hasattr(data, "__len__"):
        return False
    return len(data) > 0 and isinstance(data[0], Mapping) and "input_ids" in data[0]


def by_pair(data: Any, options: KAOptions) -> dict[str, Dataset]:
    """Text corpora by language pair, from one corpus or from a mapping such as {"en-de": ..., "en-fr": ...}."""
    if isinstance(data, Mapping) and not isinstance(data, DatasetDict):
        if not data:
            raise HfKaError("No corpus was given. Map at least one pair, such as en-de, to its data.")
        return {pair_name(*split_pair(pair)): load_parallel(part, *split_pair(pair)) for pair, part in data.items()}
    if options.source_lang is None or options.target_lang is None:
        raise HfKaError("The direction is unknown. Set source_lang and target_lang, such as en and de.")
    languages = options.source_lang, options.target_lang
    return {pair_name(*languages): load_parallel(data, *languages)}


def marks_of(owner: Any) -> dict[str, Any]:
    """The prefix and codes that the options, or a teacher, ask for."""
    return {name: getattr(owner, name) for name in ("prefix", "source_code", "target_code")}


def student_codec(config: Any, tokenizer: Any, pair: str, options: KAOptions) -> Codec:
    return Codec(config, tokenizer, resolve_direction(config, tokenizer, *split_pair(pair), **marks_of(options)))


def student_codecs(config: Any, tokenizer: Any, pairs: Sequence[str], options: KAOptions) -> dict[str, Codec]:
    codecs = {pair: student_codec(config, tokenizer, pair, options) for pair in pairs}
    seen: dict[tuple[str, str, str | None], str] = {}
    for pair, codec in codecs.items():
        direction = codec.direction
        if (twin := seen.setdefault((direction.source_lang, direction.prefix, direction.target_code), pair)) != pair:
            raise HfKaError(f"The student cannot tell {pair} from {twin}. `hf-ka extend` gives it a language tag.")
    return codecs


@dataclass(frozen=True)
class Part:
    """Consecutive rows in one direction. `text` is None where the user tokenised them."""

    codec: Codec
    rows: range
    text: Dataset | None


@dataclass(frozen=True)
class Corpus:
    parts: list[Part]
    sources: Ragged
    labels: Ragged
    too_long: int = 0

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> int:
        """A DataLoader passes row numbers to the collator, which pads them in one go."""
        return row

    @property
    def pairs(self) -> list[str]:
        return list(dict.fromkeys(part.codec.direction.pair for part in self.parts))

    def pair_of_rows(self) -> np.ndarray:
        numbers = [self.pairs.index(part.codec.direction.pair) for part in self.parts]
        return np.repeat(np.array(numbers, dtype=np.int16), [len(part.rows) for part in self.parts])

    def texts(self, part: Part) -> Iterator[tuple[range, list[str], list[str]]]:
        """Rows, sources and targets, a block at a time."""
        codec, start = part.codec, part.rows.start
        if part.text is not None:
            for sources, targets in iter_pairs(part.text, codec.direction.source_lang, codec.direction.target_lang):
                yield range(start, start := start + len(sources)), sources, targets
            return
        for first in range(0, len(part.rows), _BLOCK):
            rows = part.rows[first : first + _BLOCK]
            sources = codec.decode_sources([self.sources[row] for row in rows])
            yield rows, sources, codec.decode_targets([self.labels[row] for row in rows])

    def sample(self, size: int, seed: int) -> "Corpus":
        """Up to `size` rows of each part."""
        random, parts = np.random.default_rng(seed), []
        taken: list[int] = []
        for part in self.parts:
            chosen = np.sort(random.choice(len(part.rows), min(size, len(part.rows)), replace=False))
            text = None if part.text is None else part.text.select(chosen, keep_in_memory=True)
            parts.append(Part(part.codec, range(len(taken), len(taken) + len(chosen)), text))
            taken += (chosen + part.rows.start).tolist()
        sources, labels = (Ragged.of(side[row] for row in taken) for side in (self.sources, self.labels))
        return Corpus(parts, sources, labels)


class CorpusBuilder:
    """Pairs with a side longer than `limit`, or than the model's positions, are dropped and counted."""

    def __init__(self, config: Any, limit: int) -> None:
        self._limit = min(limit, max_positions(config) or limit)
        self._sources, self._labels = RaggedWriter(), RaggedWriter()
        self._parts: list[Part] = []
        self._count = self._too_long = 0

    def _write(self, sources: Sequence[list[int]], labels: Sequence[list[int]]) -> np.ndarray:
        fits = np.array([max(len(s), len(t)) <= self._limit for s, t in zip(sources, labels, strict=True)])
        for writer, rows in ((self._sources, sources), (self._labels, labels)):
            writer.extend([row for row, fit in zip(rows, fits, strict=True) if fit])
        self._count += int(fits.sum())
        self._too_long += int((~fits).sum())
        return fits

    def _close(self, codec: Codec, text: Dataset | None) -> None:
        start = self._parts[-1].rows.stop if self._parts else 0
        if self._count > start:
            self._parts.append(Part(codec, range(start, self._count), text))

    def add_text(self, codec: Codec, text: Dataset) -> "CorpusBuilder":
        blocks = []
        with progress(desc="Tokenising", total=len(text), unit="pair") as bar:
            for sources, targets in iter_pairs(text, codec.direction.source_lang, codec.direction.target_lang):
                blocks.append(self._write(codec.encode_sources(sources), codec.encode_targets(targets)))
                bar.update(len(sources))
        fits = np.concatenate(blocks)
        self._close(codec, text if fits.all() else text.select(np.flatnonzero(fits), keep_in_memory=True))
        return self

    def add_corpus(self, corpus: Corpus) -> "CorpusBuilder":
        for part in corpus.parts:
            for first in range(0, len(part.rows), _BLOCK):
                rows = part.rows[first : first + _BLOCK]
                self._write([corpus.sources[row] for row in rows], [corpus.labels[row] for row in rows])
            self._close(part.codec, part.text)
        self._too_long += corpus.too_long
        return self

    def add_tokenised(self, codec: Codec, data: Any) -> "CorpusBuilder":
        for first in progress(range(0, len(data), _BLOCK), desc="Reading", unit="block"):
            rows = range(first, min(first + _BLOCK, len(data)))
            examples = data.__getitems__(list(rows)) if isinstance(data, Dataset) else [data[row] for row in rows]
            unpadded = [_unpad(example, row, codec.tokenizer) for row, example in zip(rows, examples, strict=True)]
            self._write([source for source, _ in unpadded], [labels for _, labels in unpadded])
        self._close(codec, None)
        return self

    def finish(self) -> Corpus:
        if not self._count:
            raise HfKaError(f"No pair is left: {self._too_long} have a side of more than {self._limit} tokens.")
        if self._too_long:
            logger.warning("Dropped %d pairs with a side of more than %d tokens.", self._too_long, self._limit)
        return Corpus(self._parts, self._sources.finish(), self._labels.finish(), self._too_long)


def _unpad(example: Mapping[str, Any], row: int, tokenizer: Any) -> tuple[list[int], list[int]]:
    if "labels" not in example:
        raise HfKaError("The tokenised dataset has no `labels` column. Tokenise the targets with text_target=.")
    source, labels = np.asarray(example["input_ids"]), np.asarray(example["labels"]).tolist()
    if "attention_mask" in example:
        source = source[np.asarray(example["attention_mask"]).astype(bool)]
    while labels and labels[-1] in (IGNORE, tokenizer.pad_token_id) and labels[-1] != tokenizer.eos_token_id:
        labels.pop()
    if not labels or not len(source) or IGNORE in labels:
        raise HfKaError(f"Row {row} has an empty side, or -100 before the end of its labels. Pad on the right only.")
    return source.tolist(), labels


def build_corpus(data: Any, config: Any, tokenizer: Any, options: KAOptions) -> Corpus:
    """From text (one corpus, or a mapping by pair) or from a script's tokenised dataset."""
    if isinstance(data, Corpus):
        return data
    builder = CorpusBuilder(config, options.max_train_length)
    if is_tokenised(data):
        return builder.add_tokenised(_tokenised_codec(config, tokenizer, options), data).finish()
    if not hasattr(data, "__len__") and hasattr(data, "__iter__"):
        raise HfKaError("A streamed dataset cannot be used: the store needs fixed rows. Load it without streaming.")
    texts = by_pair(data, options)
    for pair, codec in student_codecs(config, tokenizer, list(texts), options).items():
        builder.add_text(codec, texts[pair])
    return builder.finish()


def _tokenised_codec(config: Any, tokenizer: Any, options: KAOptions) -> Codec:
    """The languages come from the options, else from the tokenizer that the script set up, else stay unknown."""
    source = options.source_lang or getattr(tokenizer, "src_lang", None) or getattr(tokenizer, "source_lang", None)
    target = options.target_lang or getattr(tokenizer, "tgt_lang", None) or getattr(tokenizer, "target_lang", None)
    if options.source_lang is None and (not source or not target or getattr(tokenizer, "supported_language_codes", [])):
        return Codec(config, tokenizer, Direction("", "", options.prefix or ""))
    return student_codec(config, tokenizer, pair_name(str(source), str(target)), options)
