"""A glossary: find its terms in a source, and tell whether a translation uses them."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from hf_ka.history.records import TermCount
from hf_ka.languages import language_of
from hf_ka.translation.placeholders import find_placeholders

# Scripts without spaces have no words that a rule could find, and Korean joins its particles to the word.
# Unicode counts the Japanese mark of a long vowel to no script.
WORD_LETTER = regex.compile(r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Hangul}\p{Line_Break=SA}]]", regex.VERSION1)
# A term begins and ends at the edge of one of these: a word, or else a character with its accents.
_UNIT = regex.compile(rf"(?:{WORD_LETTER.pattern}\p{{M}}*)+|\S\p{{M}}*", regex.VERSION1)
_PLAIN_MARKS = str.maketrans({"’": "'", "‐": "-", "‑": "-", "\N{SOFT HYPHEN}": None})

# The endings of a regular plural, each with that of the singular.
_PLURALS = {
    "en": (
        ("s", ""),
        ("ies", "y"),
        ("sses", "ss"),
        ("uses", "us"),
        ("xes", "x"),
        ("ches", "ch"),
        ("shes", "sh"),
    ),
}
_SHORTEST_SINGULAR = 3  # letters. "is" is no plural of "I"


@dataclass(frozen=True)
class Term:
    source: str
    targets: tuple[str, ...]  # the accepted ones, the preferred first. A name that is not translated has none

    @property
    def accepted(self) -> tuple[str, ...]:
        return self.targets or (self.source,)

    @property
    def is_translated(self) -> bool:
        """Whether some target is another word than the term itself."""
        return any(target.casefold() != self.source.casefold() for target in self.targets)

    @property
    def needs_its_case(self) -> bool:
        """The name Word and the abbreviation IT are not the words "word" and "it"."""
        is_name = self.accepted == (self.source,) and not self.source.islower()
        return is_name or _is_abbreviation(self.source)

    def is_used_in(self, translation: str) -> bool:
        """A target counts in any letter case, and inside a longer word: Ventil is in Ventile and in Absperrventil."""
        text = _plain(translation)
        return any(
            target in text if _is_abbreviation(target) else target.casefold() in text.casefold()
            for target in self.accepted
        )

    def __str__(self) -> str:
        return f"{self.source} = {' | '.join(self.accepted)}"


@dataclass(frozen=True)
class Occurrence:
    """A term in a text."""

    start: int
    end: int
    term: Term


class Glossary:
    """The terms of one direction. Looking through a sentence takes the same time however many there are."""

    def __init__(self, rows: Iterable[tuple[str, str]], source_lang: str) -> None:
        """A row is a term and one of its targets, which is empty for a term that is not translated."""
        targets: dict[str, dict[str, None]] = {}
        for source, target in rows:
            targets.setdefault(_plain(source), {})[_plain(target)] = None
        self.terms = [_term(source, list(own)) for source, own in targets.items()]

        self._plurals = _PLURALS.get(language_of(source_lang) or "", ())
        self._by_key: dict[str, list[Term]] = {}
        self._most_units: dict[str, int] = {}  # of the terms that begin with a unit
        for term in self.terms:
            key = term.source.casefold()
            units = _UNIT.findall(key)
            self._by_key.setdefault(key, []).append(term)
            self._most_units[units[0]] = max(self._most_units.get(units[0], 1), len(units))

    @cached_property
    def cased_words(self) -> dict[str, str]:
        """The words of the terms that need their case, by their spelling in capitals."""
        return {word.upper(): word for term in self.terms if term.needs_its_case for word in _UNIT.findall(term.source)}

    def find(self, text: str) -> list[Occurrence]:
        """From left to right. Of two terms that overlap the longer wins, and none is part of a placeholder."""
        if not self.terms:
            return []
        inside_placeholder = {edge for span in find_placeholders(text) for edge in range(span.start + 1, span.end)}
        candidates = [one for one in self._candidates(text) if inside_placeholder.isdisjoint((one.start, one.end))]

        found = []
        taken: set[int] = set()
        for one in sorted(candidates, key=lambda one: one.start - one.end):
            if taken.isdisjoint(range(one.start, one.end)):
                found.append(one)
                taken.update(range(one.start, one.end))
        return sorted(found, key=lambda one: one.start)

    def terms_in(self, text: str) -> list[Term]:
        """Each once."""
        return list(dict.fromkeys(one.term for one in self.find(text)))

    def missed(self, source: str, translation: str) -> list[Term]:
        return [term for term in self.terms_in(source) if not term.is_used_in(translation)]

    def count_used(self, sources: Sequence[str], translations: Sequence[str]) -> TermCount:
        """A term counts once in each source that has it."""
        pairs = zip(sources, translations, strict=True)
        uses = [term.is_used_in(translation) for source, translation in pairs for term in self.terms_in(source)]
        return TermCount(used=sum(uses), total=len(uses))

    def with_targets(self, text: str, terms: Collection[Term]) -> str:
        """The text with the preferred target in the place of each of these terms."""
        for one in reversed(self.find(text) if terms else []):
            if one.term in terms:
                target = one.term.accepted[0]
                opens_sentence = one.start == 0 and text[0].isupper() and target.islower()
                text = text[: one.start] + (target.capitalize() if opens_sentence else target) + text[one.end :]
        return text

    def _candidates(self, text: str) -> Iterator[Occurrence]:
        units = list(_UNIT.finditer(text))
        for place, first in enumerate(units):
            for last in units[place : place + self._most_units.get(_key(first[0]), 1)]:
                term = self._term_for(_plain(text[first.start() : last.end()]))
                if term is not None:
                    yield Occurrence(first.start(), last.end(), term)

    def _term_for(self, words: str) -> Term | None:
        """The entry that is written just so goes before one in another case, and both before a singular."""
        word = words.lower() if words.isupper() and not _is_abbreviation(words) else words
        singulars = [word.removesuffix(plural) + own for plural, own in self._plurals if word.endswith(plural)]
        for form in [words, *(one for one in singulars if len(one) >= _SHORTEST_SINGULAR or one.isupper())]:
            terms = self._by_key.get(form.casefold(), [])
            fitting = [term for term in terms if term.source == form] or [t for t in terms if not t.needs_its_case]
            if fitting:
                return fitting[0]
        return None


def _term(source: str, targets: list[str]) -> Term:
    """Beside other targets, an empty one means that the term itself is accepted too."""
    return Term(source, tuple(dict.fromkeys(target or source for target in targets)) if any(targets) else ())


def _plain(text: str) -> str:
    """Without the differences that no reader sees."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN_MARKS).split())


def _key(text: str) -> str:
    return _plain(text).casefold()


def _is_abbreviation(text: str) -> bool:
    return text.isupper() and len(text) <= 4
