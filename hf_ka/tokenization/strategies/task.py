"""What a strategy is given to decide one table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hf_ka.tokenization.added_languages import AddedLanguage
from hf_ka.tokenization.texts import LanguageText
from hf_ka.tokenization.vocabulary.tables import Side, Table


@dataclass(frozen=True)
class Unsampled:
    """The old languages for which no text was given."""

    sides: Collection[Side]  # these have such a language
    added_earlier: Sequence[AddedLanguage]  # those of them that an earlier surgery put on record


@dataclass(frozen=True)
class TableTask:
    """One table, the text that its segmenters cut, and the bounds on the plan for it."""

    table: Table
    texts: Sequence[LanguageText]
    required: Sequence[str]  # the tags and characters that must get a row
    max_swaps: int | None  # this table's part of the user's limit, the required pieces included
    unsampled: Unsampled

    def texts_of(self, side: Side) -> list[LanguageText]:
        return [text for text in self.texts if text.side == side]
