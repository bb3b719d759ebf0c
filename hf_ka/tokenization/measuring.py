"""Measure a language with the stock tokenizer before and after the surgery."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_ka.models.codec import Codec
from hf_ka.models.directions import Direction
from hf_ka.tokenization.corpora import MIN_SET_ASIDE
from hf_ka.tokenization.report import LanguageReport
from hf_ka.tokenization.texts import LanguageText
from hf_ka.tokenization.vocabulary.plan import Plan
from hf_ka.tokenization.vocabulary.tables import Side

MEASURED_SENTENCES = 5_000  # of each language, drawn at random
DECODED_SENTENCES = 1_000  # of those, for the round trip, which is slow
MIN_UNSEEN = MIN_SET_ASIDE // 2  # repeats may leave fewer sentences than were set aside


class Measurement(NamedTuple):
    figures: LanguageReport
    lost: Counter[str]  # for each character, the sentences from which the new tokenizer drops or changes it


class _Cut(NamedTuple):
    """What one tokenizer makes of some lines."""

    sentences: list[list[str]]  # as pieces; ids would hide changes, since an evicted piece's id lives on
    decoded: list[str]  # the first of them, as text again


class _Statistics(NamedTuple):
    unk_share: float
    mean_length: float
    entropy: float


def measure(text: LanguageText, before: PreTrainedTokenizerBase, after: PreTrainedTokenizerBase) -> Measurement:
    """Compare how the two tokenizers cut one language, on the sentences that were set aside if there are enough."""
    is_unseen = len(text.unseen) >= MIN_UNSEEN
    lines = (text.unseen if is_unseen else text.sample)[:MEASURED_SENTENCES]

    # A character that only these lines have would have got no row, had they really been other text.
    lucky = text.unseen_characters - before.get_vocab().keys() if is_unseen else set()
    old_cut = _cut(before, lines, text.side, as_unknown=())
    new_cut = _cut(after, lines, text.side, as_unknown=lucky)

    old = _statistics(old_cut.sentences, before.unk_token)
    new = _statistics(new_cut.sentences, before.unk_token)
    figures = LanguageReport(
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
        unchanged=_share_equal(old_cut.sentences, new_cut.sentences),
        round_trip_before=_share_equal(old_cut.decoded, [line.strip() for line in lines]),
        round_trip_after=_share_equal(new_cut.decoded, [line.strip() for line in lines]),
        is_unseen=is_unseen,
    )

    lost = Counter[str]()
    for line, decoded in zip(lines, new_cut.decoded, strict=False):
        lost.update(sorted(Counter(line.strip()) - Counter(decoded)))
    return Measurement(figures, lost)


def expected_unchanged(plans: Sequence[Plan], languages: Sequence[LanguageReport]) -> float | None:
    """The share of other old-language sentences that keep their ids: as measured, or else as the strategy estimates."""
    estimates = [plan.expected_unchanged for plan in plans if plan.expected_unchanged is not None]
    old_languages = [language for language in languages if not language.is_new]
    if not estimates or not old_languages:
        return None

    measured = fmean(language.unchanged for language in old_languages)
    if all(language.is_unseen for language in old_languages):
        return measured
    return min(fmean(estimates), measured)


def _cut(tokenizer: PreTrainedTokenizerBase, lines: list[str], side: Side, as_unknown: Collection[str]) -> _Cut:
    options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
    codec = Codec(PreTrainedConfig(), tokenizer, Direction("", ""))
    if side == Side.TARGET:
        encoded = tokenizer(text_target=lines, **options)
        ids = tokenizer.target_encoder if tokenizer.separate_vocabs else tokenizer.get_vocab()
        decode = codec.decode_targets
    else:
        encoded = tokenizer(text=lines, **options)
        ids = tokenizer.get_vocab()
        decode = codec.decode_sources

    pieces = {index: piece for piece, index in ids.items() if piece not in as_unknown}
    sentences = [[pieces.get(index, tokenizer.unk_token) for index in row] for row in encoded["input_ids"]]
    rows = [[index for index in row if index in pieces] for row in encoded["input_ids"][:DECODED_SENTENCES]]
    return _Cut(sentences, decode(rows))


def _share_equal(found: Sequence[object], expected: Sequence[object]) -> float:
    return sum(one == other for one, other in zip(found, expected, strict=False)) / len(found)


def _statistics(sentences: Sequence[list[str]], unk_token: str) -> _Statistics:
    counts = Counter(piece for sentence in sentences for piece in sentence)
    total = max(counts.total(), 1)
    return _Statistics(
        unk_share=counts[unk_token] / total,
        mean_length=total / len(sentences),
        entropy=sum(count / total * math.log2(total / count) for count in counts.values()),
    )
