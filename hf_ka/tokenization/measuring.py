"""Measure a language with the stock tokenizer before and after the surgery."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from hf_ka.tokenization.report import LanguageReport
from hf_ka.tokenization.texts import LanguageText
from hf_ka.tokenization.vocabulary.tables import Side

MEASURED_SENTENCES = 5_000  # of each language, drawn at random


class _Statistics(NamedTuple):
    unk_share: float
    mean_length: float
    entropy: float


def measure(text: LanguageText, before: PreTrainedTokenizerBase, after: PreTrainedTokenizerBase) -> LanguageReport:
    """Compare how the old and the new tokenizer cut a sample of one language."""
    lines = text.sample[:MEASURED_SENTENCES]
    old_sentences = _tokenize(before, lines, text.side)
    new_sentences = _tokenize(after, lines, text.side)

    old = _statistics(old_sentences, before.unk_token)
    new = _statistics(new_sentences, before.unk_token)
    unchanged = [was for was, now in zip(old_sentences, new_sentences, strict=True) if was == now]

    return LanguageReport(
        language=text.language,
        side=text.side.value,
        is_new=text.is_new,
        sentences=len(lines),
        unk_before=old.unk_share,
        unk_after=new.unk_share,
        length_before=old.mean_length,
        length_after=new.mean_length,
        entropy_before=old.entropy,
        entropy_after=new.entropy,
        unchanged=len(unchanged) / len(lines),
    )


def _tokenize(tokenizer: PreTrainedTokenizerBase, lines: list[str], side: Side) -> list[list[str]]:
    """Each line as pieces. Ids would hide changes, since an evicted piece's id lives on as another piece."""
    options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
    if side == Side.TARGET:
        encoded = tokenizer(text_target=lines, **options)
        ids = tokenizer.target_encoder if tokenizer.separate_vocabs else tokenizer.get_vocab()
    else:
        encoded = tokenizer(text=lines, **options)
        ids = tokenizer.get_vocab()

    pieces = {index: piece for piece, index in ids.items()}
    sentences = []
    for sentence in encoded["input_ids"]:
        sentences.append([pieces.get(index, tokenizer.unk_token) for index in sentence])
    return sentences


def _statistics(sentences: Sequence[list[str]], unk_token: str) -> _Statistics:
    counts = Counter(piece for sentence in sentences for piece in sentence)
    total = max(counts.total(), 1)
    return _Statistics(
        unk_share=counts[unk_token] / total,
        mean_length=total / len(sentences),
        entropy=sum(count / total * math.log2(total / count) for count in counts.values()),
    )
