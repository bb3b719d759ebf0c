"""Before any piece is chosen: which languages are new, what they need, and which old ones no text speaks for."""

from collections.abc import Sequence
from dataclasses import dataclass

from transformers import PreTrainedTokenizerBase

from hf_ka.models.directions import Direction
from hf_ka.models.varieties import same_writing
from hf_ka.tokenization.added_languages import AddedLanguage, read_added_languages
from hf_ka.tokenization.corpora import Corpus, Purpose
from hf_ka.tokenization.known_languages import KnownLanguages, is_new, needs_characters
from hf_ka.tokenization.markers import instruction_of, old_markers
from hf_ka.tokenization.normalising import mend_normalisers
from hf_ka.tokenization.request import Strategy
from hf_ka.tokenization.strategies.task import Unsampled
from hf_ka.tokenization.texts import LanguageText, read_texts
from hf_ka.tokenization.vocabulary.tables import Side, Table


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
        return [text.language for text in self.unspelled if text.side.covers(Side.TARGET)]

    def require_prefixes(self, directions: Sequence[Direction], table: Table) -> None:
        """Count the unknown characters of a new prefix, such as the brackets of `Serbian (Latin)`, as a source's."""
        text = next(text for text in self.texts if text.side.covers(Side.SOURCE))
        segmenter = table.segmenters[text.side]
        for direction in directions:
            characters = set("".join(segmenter.words(instruction_of(direction))))
            text.characters |= characters - table.characters_of(text.side)


def survey_languages(
    corpora: Sequence[Corpus],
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
