"""Measure a language with the stock tokenizer before and after the surgery."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from hf_ka.tokenization.report import LanguageReport
from hf_ka.tokenization.texts import Text

MEASURED = 5_000  # sentences of a language, drawn at random


def _tokens(tokenizer: Any, lines: Sequence[str], side: str) -> list[list[str]]:
    """As pieces, not ids: an evicted piece's id lives on as another piece."""
    is_target = side == "target"
    given = {"text_target" if is_target else "text": list(lines)}
    rows = tokenizer(**given, add_special_tokens=False, return_attention_mask=False, verbose=False)["input_ids"]
    ids = tokenizer.target_encoder if is_target and tokenizer.separate_vocabs else tokenizer.get_vocab()
    names = {index: piece for piece, index in ids.items()}
    return [[names.get(index, tokenizer.unk_token) for index in row] for row in rows]


def measure(text: Text, before: Any, after: Any) -> LanguageReport:
    lines = text.sample[:MEASURED]
    rows = {"before": _tokens(before, lines, text.side), "after": _tokens(after, lines, text.side)}
    figures = {"unchanged": sum(a == b for a, b in zip(*rows.values(), strict=True)) / len(lines)}
    for when, tokens in rows.items():
        counts = Counter(piece for row in tokens for piece in row)
        total = max(counts.total(), 1)
        figures[f"unk_{when}"] = counts[before.unk_token] / total
        figures[f"length_{when}"] = total / len(lines)
        figures[f"entropy_{when}"] = sum(count / total * math.log2(total / count) for count in counts.values())
    return LanguageReport(text.language, text.side, text.is_new, len(lines), **figures)
