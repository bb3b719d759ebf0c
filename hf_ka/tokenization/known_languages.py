"""Which languages a model has: those that it or the user names, as far as its tokenizer can spell them."""

from collections.abc import Sequence
from dataclasses import dataclass

from hf_ka.models.directions import Direction
from hf_ka.models.varieties import same_variety, same_writing
from hf_ka.tokenization.corpora import Purpose
from hf_ka.tokenization.texts import ROLES, LanguageText
from hf_ka.tokenization.vocabulary.tables import Side, Table

# Of a language's words. Foreign names alone leave far fewer with a letter that the tokenizer lacks.
MAX_UNSPELLED_SHARE = 0.02
SPELLED_SENTENCES = 2_000


@dataclass(frozen=True)
class KnownLanguages:
    """The languages that a model reads, and those that it writes."""

    by_role: dict[Side, list[str]]

    @classmethod
    def of(cls, directions: Sequence[Direction]) -> "KnownLanguages":
        """A model that names no language at all is taken to know English."""
        sources = [direction.source_lang for direction in directions] or ["en"]
        targets = [direction.target_lang for direction in directions] or ["en"]
        return cls({Side.SOURCE: sources, Side.TARGET: targets})

    def on(self, side: Side) -> list[str]:
        languages = [language for role in ROLES if side.covers(role) for language in self.by_role[role]]
        return list(dict.fromkeys(languages))

    def has(self, language: str, side: Side) -> bool:
        """A region can do with its language's pieces. Another script cannot."""
        return any(same_writing(language, known) for known in self.on(side))

    def without(self, texts: Sequence[LanguageText]) -> "KnownLanguages":
        by_role = {}
        for role, languages in self.by_role.items():
            gone = [text.language for text in texts if text.side.covers(role)]
            by_role[role] = [one for one in languages if not any(same_writing(one, other) for other in gone)]
        return KnownLanguages(by_role)

    def lacking_text(self, side: Side, texts: Sequence[LanguageText]) -> list[str]:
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
