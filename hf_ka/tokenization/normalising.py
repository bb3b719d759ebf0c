"""Take out of a tokenizer's normaliser the rules that would destroy a new language.

SentencePiece's usual rules turn a zero-width non-joiner into a space, and the Chinese `，` into `,`.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

import sentencepiece
from transformers.convert_slow_tokenizer import import_protobuf

from hf_ka.tokenization.texts import LanguageText
from hf_ka.tokenization.vocabulary.segmenters import SPACE
from hf_ka.tokenization.vocabulary.tables import Table

NormalizerSpec = import_protobuf().NormalizerSpec

# A language needs a character that so many of its sentences have. Anything rarer is taken for noise.
MIN_SENTENCES = 2
MIN_SHARE = 0.001
# The old languages were trained with the rule. It stays if their sentences have the character more often than this,
MAX_OLD_SHARE = 0.01
# or not clearly less often than the new language's.
MIN_NEW_TO_OLD = 10

_NEVER_TEXT = {SPACE, "\N{ZERO WIDTH NO-BREAK SPACE}", "\N{REPLACEMENT CHARACTER}"}
_WARNINGS_ONLY = 1  # one of SentencePiece's log levels


def mend_normalisers(table: Table, texts: Sequence[LanguageText]) -> list[str]:
    """Give the table segmenters that leave the new languages' characters alone, and return those characters."""
    segmenters = dict(table.segmenters)
    spared: set[str] = set()
    for side, segmenter in table.segmenters.items():
        own_texts = [text for text in texts if text.side == side]
        if not segmenter.charsmap or not any(text.is_new for text in own_texts):
            continue

        normaliser = _normaliser(segmenter.charsmap)
        harmed = [character for character in _needed(own_texts) if normaliser.normalize(character) != character]
        if harmed:
            segmenters[side] = segmenter.with_charsmap(_without_rules_for(harmed, normaliser))
            spared.update(harmed)

    table.segmenters = segmenters
    return sorted(spared)


def _needed(texts: Sequence[LanguageText]) -> set[str]:
    """The characters that a new language needs as they are, and that the old ones hardly have."""
    old_shares: dict[str, float] = {}
    for text in texts:
        if not text.is_new:
            for character, count in _sentences_with(text).items():
                old_shares[character] = max(old_shares.get(character, 0.0), count / len(text.sample))

    needed = set()
    for text in texts:
        if not text.is_new:
            continue
        for character, count in _sentences_with(text).items():
            share = count / len(text.sample)
            is_common = count >= MIN_SENTENCES and share >= MIN_SHARE
            is_rare_in_old = old_shares.get(character, 0.0) <= min(MAX_OLD_SHARE, share / MIN_NEW_TO_OLD)
            if is_common and is_rare_in_old and _can_be_spared(character):
                needed.add(character)
    return needed


def _sentences_with(text: LanguageText) -> Counter[str]:
    return Counter(character for line in text.sample for character in set(line))


def _can_be_spared(character: str) -> bool:
    """Most stock tokenizers split at every kind of space. And what Unicode calls the same letter is no loss."""
    is_layout = character.isspace() or unicodedata.category(character) == "Cc"
    return not is_layout and character not in _NEVER_TEXT and unicodedata.is_normalized("NFC", character)


def _normaliser(charsmap: bytes) -> sentencepiece.SentencePieceNormalizer:
    """The rules alone, with nothing done to spaces."""
    spec = NormalizerSpec(
        precompiled_charsmap=charsmap, add_dummy_prefix=False, escape_whitespaces=False, remove_extra_whitespaces=False
    )
    return sentencepiece.SentencePieceNormalizer(normalizer_spec=spec.SerializeToString())


def _without_rules_for(characters: Collection[str], normaliser: sentencepiece.SentencePieceNormalizer) -> bytes:
    spared = set(characters)
    rules = [(before, after) for before, after in normaliser.Decompile() if spared.isdisjoint(before)]
    if not rules:
        return b""

    sentencepiece.set_min_log_level(_WARNINGS_ONLY)
    compiled = sentencepiece.SentencePieceNormalizer(norm_map=rules)
    return NormalizerSpec.FromString(compiled.serialized_normalizer_spec()).precompiled_charsmap
