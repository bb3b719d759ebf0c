"""Text to ids and back, for one model and one direction."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import torch

from hf_ka.errors import HfKaError
from hf_ka.languages import languages_of
from hf_ka.models.directions import Direction, is_marian, resolve_direction

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedTokenizerBase

IGNORE = -100  # the label of padding, which the loss skips
_MOST_TOKENS = 1024  # in a sentence. Attention takes memory by the square of the length


def max_positions(config: PreTrainedConfig) -> int | None:
    """The longest sequence that the model can index. None for T5, whose relative positions have no end."""
    return getattr(config, "max_position_embeddings", None)


def longest_side(config: PreTrainedConfig) -> int:
    """The most tokens in a source that is translated, or in a side of a pair that is scored."""
    return min(max_positions(config) or _MOST_TOKENS, _MOST_TOKENS)


def decoder_start(config: PreTrainedConfig) -> int | None:
    """The decoder's first id. None for mBART, which starts from the last label."""
    if getattr(config, "model_type", None) == "mbart":
        return None
    start = getattr(config, "decoder_start_token_id", None)
    return config.pad_token_id if start is None else start


def shift_labels(labels: torch.Tensor, start: int | None, pad: int) -> torch.Tensor:
    """Decoder inputs for right-padded labels. `start` is what `decoder_start` gives."""
    padded = labels.masked_fill(labels == IGNORE, pad)

    if start is None:
        lengths = (labels != IGNORE).sum(1, keepdim=True)
        first = padded.gather(1, (lengths - 1).clamp(min=0))
    else:
        first = torch.full_like(padded[:, :1], start)

    return torch.cat([first, padded[:, :-1]], dim=1)


@dataclass(frozen=True)
class Codec:
    """A model's tokenizer, with the prefix or the language codes that one direction needs."""

    config: PreTrainedConfig
    tokenizer: PreTrainedTokenizerBase
    direction: Direction

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        """The encoder's input ids for each text, without padding or truncation."""
        if not texts:
            return []

        prefixed = [self._source_as_text(self.direction.prefix + text) for text in texts]
        with self._language_codes_set():
            return self.tokenizer(prefixed, return_attention_mask=False, verbose=False)["input_ids"]

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        """The labels for each text, without padding or truncation."""
        if not texts:
            return []

        targets = [self._as_text(text) for text in texts]
        with self._language_codes_set():
            rows = self.tokenizer(text_target=targets, return_attention_mask=False, verbose=False)["input_ids"]

        if self._has_separate_vocabularies:
            # The stock class closes a target with the source side's </s>.
            end = self.tokenizer.target_encoder[self.tokenizer.eos_token]
            return [[*row[:-1], end] for row in rows]
        return rows

    def misspells(self, source: Sequence[int], labels: Sequence[int]) -> bool:
        """Whether either side of a tokenised pair holds <unk>."""
        unknown = self.tokenizer.unk_token_id
        # Some Marian models have another vocabulary for targets.
        in_targets = getattr(self.tokenizer, "target_encoder", {}).get(self.tokenizer.unk_token, unknown)
        return unknown in source or in_targets in labels

    def decode_targets(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """The text of labels or of a model's output. Ids that the tokenizer does not have are skipped."""
        target_vocabulary = getattr(self.tokenizer, "target_encoder", self.tokenizer)
        size = len(target_vocabulary)

        texts = []
        for row in rows:
            known = [token for token in row if 0 <= token < size]
            texts.append(self._decode(known).strip())
        return texts

    def decode_sources(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """The text of tokenised sources, without this direction's prefix."""
        if self._has_separate_vocabularies:
            texts = self._join_source_pieces(rows)
        else:
            texts = [self._decode(list(row)) for row in rows]

        prefix = self.direction.prefix.strip()
        return [text.strip().removeprefix(prefix).strip() for text in texts]

    def generation_start(self) -> dict[str, int]:
        """The arguments that make `generate` write the target language."""
        if self.direction.target_code is None:
            return {}

        # An empty target holds only the language code and the end of the sentence.
        empty_target = self.encode_targets([""])[0]
        if empty_target[0] != self.tokenizer.eos_token_id:
            return {"forced_bos_token_id": empty_target[0]}

        # mBART-25 and legacy NLLB put the code last.
        if decoder_start(self.config) is None:
            return {"decoder_start_token_id": empty_target[-1]}
        return {"forced_bos_token_id": empty_target[-1]}

    def _as_text(self, text: str) -> str:
        """Marian takes any `>>...<<` at the very start for a tag. After a space, which it drops, it is text."""
        if text.startswith(">>") and is_marian(self.tokenizer):
            return " " + text
        return text

    def _source_as_text(self, source: str) -> str:
        """Likewise, but a source may begin with one of the model's own tags."""
        opening, closing, _ = source.partition("<<")
        if closing and is_marian(self.tokenizer) and opening + closing in self.tokenizer.encoder:
            return source
        return self._as_text(source)

    def _decode(self, ids: list[int]) -> str:
        """The text as it was written. T5's tokenizer would by default remove the space in `Tu viens ?`."""
        return self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    @property
    def _has_separate_vocabularies(self) -> bool:
        """Some Marian models have one vocabulary for sources and another for targets."""
        return getattr(self.tokenizer, "separate_vocabs", False)

    def _join_source_pieces(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """Decode with the source vocabulary, where the tokenizer's own `decode` would use the target's."""
        pieces = {index: piece for piece, index in self.tokenizer.encoder.items()}
        special = set(self.tokenizer.all_special_ids)

        texts = []
        for row in rows:
            joined = "".join(pieces[token] for token in row if token not in special)
            texts.append(joined.replace("▁", " "))
        return texts

    @contextmanager
    def _language_codes_set(self) -> Iterator[None]:
        """Set the language codes for one call, and leave the caller's tokenizer as it was."""
        if self.direction.source_code is None:
            yield
            return

        source_before = self.tokenizer.src_lang
        target_before = self.tokenizer.tgt_lang
        self.tokenizer.src_lang = self.direction.source_code
        self.tokenizer.tgt_lang = self.direction.target_code
        try:
            yield
        finally:
            self.tokenizer.src_lang = source_before
            self.tokenizer.tgt_lang = target_before


# ----------------------------------------------------------------------------------------------------------------------
# Make the codec for a pair, with the prefix or the language codes that a user asks for.


@dataclass(frozen=True)
class Markers:
    """Each is None where the model's own record, or its family's rule, should decide."""

    prefix: str | None = None
    source_code: str | None = None
    target_code: str | None = None


def codec_for(
    config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, pair: str, markers: Markers | None = None
) -> Codec:
    """The codec with which a model reads and writes one pair, such as en-de, or a set of it, such as en-de/news."""
    source_lang, target_lang = languages_of(pair)
    direction = resolve_direction(config, tokenizer, source_lang, target_lang, **asdict(markers or Markers()))
    return Codec(config, tokenizer, direction)


def codecs_for(
    config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, pairs: Iterable[str], markers: Markers | None = None
) -> dict[str, Codec]:
    """A codec for each of a student's pairs or sets. Two pairs that would look the same to it are refused."""
    codecs = {pair: codec_for(config, tokenizer, pair, markers) for pair in pairs}

    pair_by_look: dict[tuple[str, str, str | None], str] = {}
    for codec in codecs.values():
        pair = codec.direction.pair
        look = (codec.direction.source_lang, codec.direction.prefix, codec.direction.target_code)
        if pair_by_look.get(look, pair) != pair:
            raise HfKaError(f"The student cannot tell {pair} from {pair_by_look[look]}. {_remedy(pair, markers)}")
        pair_by_look[look] = pair
    return codecs


def _remedy(pair: str, markers: Markers | None) -> str:
    if markers and (markers.prefix is not None or markers.target_code):
        return "A prefix or a target_code that you set applies to every pair. Leave it out."
    return f"A pair gets a marker of its own where it is added as new: --new {pair}=DATA, in `hf-ka extend`."
