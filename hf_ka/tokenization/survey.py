"""Before any piece is chosen: which languages are new, what they need, and which old ones no text speaks for."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sentencepiece
from transformers import PreTrainedTokenizerBase
from transformers.convert_slow_tokenizer import import_protobuf

from hf_ka.models.directions import Direction
from hf_ka.models.varieties import same_variety, same_writing
from hf_ka.tokenization.added_languages import AddedLanguage, read_added_languages
from hf_ka.tokenization.markers import instruction_of, old_markers
from hf_ka.tokenization.request import Strategy
from hf_ka.tokenization.segmenters import SPACE
from hf_ka.tokenization.tables import PairSide, Table
from hf_ka.tokenization.texts import ROLES, LanguageText, Purpose, SurgeryCorpus, read_texts

# ----------------------------------------------------------------------------------------------------------------------
# Which languages a model has: those that it or the user names, as far as its tokenizer can spell them.

# Of a language's words. Foreign names alone leave far fewer with a letter that the tokenizer lacks.
MAX_UNSPELLED_SHARE = 0.02
SPELLED_SENTENCES = 2_000


@dataclass(frozen=True)
class KnownLanguages:
    """The languages that a model reads, and those that it writes."""

    by_role: dict[PairSide, list[str]]

    @classmethod
    def of(cls, directions: Sequence[Direction]) -> "KnownLanguages":
        """A model that names no language at all is taken to know English."""
        sources = [direction.source_lang for direction in directions] or ["en"]
        targets = [direction.target_lang for direction in directions] or ["en"]
        return cls({PairSide.SOURCE: sources, PairSide.TARGET: targets})

    def on(self, side: PairSide) -> list[str]:
        languages = [language for role in ROLES if side.covers(role) for language in self.by_role[role]]
        return list(dict.fromkeys(languages))

    def has(self, language: str, side: PairSide) -> bool:
        """A region can do with its language's pieces. Another script cannot."""
        return any(same_writing(language, known) for known in self.on(side))

    def without(self, texts: Sequence[LanguageText]) -> "KnownLanguages":
        by_role = {}
        for role, languages in self.by_role.items():
            gone = [text.language for text in texts if text.side.covers(role)]
            by_role[role] = [one for one in languages if not any(same_writing(one, other) for other in gone)]
        return KnownLanguages(by_role)

    def lacking_text(self, side: PairSide, texts: Sequence[LanguageText]) -> list[str]:
        """The languages of one side for which no text was given."""
        given = [text.language for text in texts if text.side == side]
        return [known for known in self.on(side) if not any(same_writing(known, language) for language in given)]


def is_new(text: LanguageText, named: KnownLanguages, table: Table) -> bool:
    """Whether a language needs pieces. One that the user wants characters for, and in no new pair, does not."""
    if text.is_given_as(Purpose.CHARACTERS) and not text.is_given_as(Purpose.NEW):
        return False
    return not named.has(text.language, text.side) or not _can_spell(table, text)


def needs_characters(text: LanguageText, known: KnownLanguages) -> bool:
    """Whether each character of a text must have a row. A new region, such as de-CH, may have some of its own."""
    is_new_region = not any(same_variety(text.language, language) for language in known.on(text.side))
    return text.is_new or is_new_region or text.is_given_as(Purpose.CHARACTERS)


def _can_spell(table: Table, text: LanguageText) -> bool:
    """Only letters count: a lack of `{` or `€` does not make German a new language."""
    segmenter = table.segmenters[text.side]
    characters = table.characters_of(text.side)
    words = [word for line in text.sample[:SPELLED_SENTENCES] for word in segmenter.words(line)]

    unspelled = [word for word in words if any(letter.isalpha() for letter in set(word) - characters)]
    return len(unspelled) <= MAX_UNSPELLED_SHARE * len(words)


# ----------------------------------------------------------------------------------------------------------------------
# The survey.


@dataclass(frozen=True)
class Unsampled:
    """The old languages for which no text was given."""

    sides: Collection[PairSide]  # these have such a language
    added_earlier: Sequence[AddedLanguage]  # those of them that an earlier surgery put on record


@dataclass(frozen=True)
class Survey:
    """What the corpora and the model's files say about the languages."""

    texts: list[LanguageText]
    known: KnownLanguages
    unspelled: list[LanguageText]  # named as old, but new, since the tokenizer cannot spell them
    added_earlier: list[AddedLanguage]
    without_text: list[str]  # the old languages of which no text was given
    unsampled: Unsampled
    has_old_text: bool
    spared_characters: list[str]  # that the normaliser no longer changes

    @property
    def unspelled_targets(self) -> list[str]:
        return [text.language for text in self.unspelled if text.side.covers(PairSide.TARGET)]

    def require_prefixes(self, directions: Sequence[Direction], table: Table) -> None:
        """Count the unknown characters of a new prefix, such as the brackets of `Serbian (Latin)`, as a source's."""
        text = next(text for text in self.texts if text.side.covers(PairSide.SOURCE))
        segmenter = table.segmenters[text.side]
        for direction in directions:
            characters = set("".join(segmenter.words(instruction_of(direction))))
            text.characters |= characters - table.characters_of(text.side)


def survey_languages(
    corpora: Sequence[SurgeryCorpus],
    tables: Sequence[Table],
    tokenizer: PreTrainedTokenizerBase,
    old_directions: Sequence[Direction],
    strategy: Strategy,
    seed: int,
) -> Survey:
    """Read the text, and prepare the tables for it: their normalisers, and the pieces of languages added earlier."""
    table_of = {side: table for table in tables for side in table.segmenters}
    texts = read_texts(corpora, {side: table.segmenters[side] for side, table in table_of.items()}, seed)

    named = KnownLanguages.of(old_directions)
    for text in texts:
        text.is_new = is_new(text, named, table_of[text.side])
    unspelled = [text for text in texts if text.is_new and named.has(text.language, text.side)]
    known = named.without(unspelled)

    # The characters are those that the mended normaliser gives.
    spared: set[str] = set()
    if strategy != Strategy.UNADAPTED:
        for table in tables:
            spared.update(mend_normalisers(table, texts))
    for text in texts:
        if needs_characters(text, known):
            text.find_characters(table_of[text.side].segmenters[text.side])

    added_earlier = [language for language in read_added_languages(tokenizer) if language.side in table_of]
    if not strategy.replaces_vocabulary:
        for language in added_earlier:
            table = table_of[language.side]
            table.in_use.update(language.pieces & table.ids.keys())

    # A model that has tags or codes is taken to know more languages than its files name.
    has_old_text = any(corpus.purpose != Purpose.NEW for corpus in corpora)
    lacking = {side: known.lacking_text(side, texts) for side in table_of}
    may_lack_more = bool(old_markers(tokenizer)) or not has_old_text
    unsampled = Unsampled(
        sides={side for side in table_of if may_lack_more or lacking[side]},
        added_earlier=[language for language in added_earlier if not _has_text(language, texts)],
    )
    without_text = list(dict.fromkeys(language for languages in lacking.values() for language in languages))
    return Survey(texts, known, unspelled, added_earlier, without_text, unsampled, has_old_text, sorted(spared))


def _has_text(language: AddedLanguage, texts: Sequence[LanguageText]) -> bool:
    return any(text.side == language.side and same_writing(text.language, language.language) for text in texts)


# ----------------------------------------------------------------------------------------------------------------------
# Take out of a tokenizer's normaliser the rules that would destroy a new language.
# SentencePiece's usual rules turn a zero-width non-joiner into a space, and the Chinese `，` into `,`.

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
