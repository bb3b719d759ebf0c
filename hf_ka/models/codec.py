"""Text to ids and back, for one model and one direction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from hf_ka.models.directions import Direction

IGNORE = -100


def max_positions(config: Any) -> int | None:
    """The longest sequence that the model can index; T5's relative positions have no end."""
    return getattr(config, "max_position_embeddings", None)


def decoder_start(config: Any) -> int | None:
    """The decoder's first id. None for mBART, which starts from the last label."""
    if getattr(config, "model_type", None) == "mbart":
        return None
    start = getattr(config, "decoder_start_token_id", None)
    return config.pad_token_id if start is None else start


def shift_labels(labels: torch.Tensor, start: int | None, pad: int) -> torch.Tensor:
    """Decoder inputs for right-padded labels."""
    filled = labels.masked_fill(labels == IGNORE, pad)
    if start is None:
        last = ((labels != IGNORE).sum(1, keepdim=True) - 1).clamp(min=0)
        first = filled.gather(1, last)
    else:
        first = torch.full_like(filled[:, :1], start)
    return torch.cat([first, filled[:, :-1]], dim=1)


@dataclass(frozen=True)
class Codec:
    config: Any
    tokenizer: Any
    direction: Direction

    @contextmanager
    def _languages(self) -> Iterator[None]:
        """Set the language codes for one call, and leave the caller's tokenizer as it was."""
        if self.direction.source_code is None:
            yield
            return
        before = self.tokenizer.src_lang, self.tokenizer.tgt_lang
        self.tokenizer.src_lang, self.tokenizer.tgt_lang = self.direction.source_code, self.direction.target_code
        try:
            yield
        finally:
            self.tokenizer.src_lang, self.tokenizer.tgt_lang = before

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        with self._languages():
            marked = [self.direction.prefix + text for text in texts]
            return self.tokenizer(marked, return_attention_mask=False, verbose=False)["input_ids"] if texts else []

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        with self._languages():
            rows = self.tokenizer(text_target=list(texts), return_attention_mask=False, verbose=False)["input_ids"]
        if getattr(self.tokenizer, "separate_vocabs", False):
            # The stock class closes a target with the source side's </s>.
            end = self.tokenizer.target_encoder[self.tokenizer.eos_token]
            return [[*row[:-1], end] for row in rows]
        return rows

    def decode_targets(self, rows: Sequence[Sequence[int]]) -> list[str]:
        known = len(getattr(self.tokenizer, "target_encoder", self.tokenizer))
        rows = [[token for token in row if 0 <= token < known] for row in rows]
        return [self.tokenizer.decode(row, skip_special_tokens=True).strip() for row in rows]

    def decode_sources(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """The text of tokenised sources, without this direction's prefix."""
        if getattr(self.tokenizer, "separate_vocabs", False):
            pieces = {index: piece for piece, index in self.tokenizer.encoder.items()}
            special = set(self.tokenizer.all_special_ids)
            texts = ["".join(pieces[i] for i in row if i not in special).replace("▁", " ") for row in rows]
        else:
            texts = [self.tokenizer.decode(list(row), skip_special_tokens=True) for row in rows]
        return [text.strip().removeprefix(self.direction.prefix.strip()).strip() for text in texts]

    def generation_start(self) -> dict[str, int]:
        """The arguments that make `generate` write the target language."""
        if self.direction.target_code is None:
            return {}
        first, *rest = self.encode_targets([""])[0]
        if first != self.tokenizer.eos_token_id:
            return {"forced_bos_token_id": first}
        # mBART-25 and legacy NLLB put the code last.
        key = "decoder_start_token_id" if decoder_start(self.config) is None else "forced_bos_token_id"
        return {key: rest[-1]}
