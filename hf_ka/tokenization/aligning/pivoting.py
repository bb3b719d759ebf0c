"""Lead from each new language to the old ones that it should resemble, directly or through a language they share.

A new source language should look to the encoder like an old source language, and likewise for targets. With new text
in cs-de and old text in en-de, Czech pieces are led through German to English ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from hf_ka.models.varieties import same_writing
from hf_ka.progress import progress
from hf_ka.tokenization.aligning.lexicons import Lexicon, learn_lexicons
from hf_ka.tokenization.known_languages import KnownLanguages
from hf_ka.tokenization.texts import ROLES, Column, LanguageText
from hf_ka.tokenization.vocabulary.plan import TableEdit
from hf_ka.tokenization.vocabulary.tables import SOURCE_TABLE, TARGET_TABLE, Side

SAMPLE_PIECES = 8  # of each new language, for the report
SAMPLE_ORIGINS = 3
SAMPLE_MIN_WEIGHT = 0.05
SAMPLE_MIN_LENGTH = 4  # where there are such pieces, since a reader cannot judge the short ones


class Counterpart(NamedTuple):
    """The old pieces that one new piece translates."""

    weights: dict[str, float]  # they add up to 1
    occurrences: int  # of the new piece, in the text that was aligned


Counterparts = dict[str, Counterpart]  # by new piece


@dataclass(frozen=True)
class Alignment:
    """The counterparts of the new pieces as parts of sources and of targets, and what the report says of them."""

    by_role: dict[Side, Counterparts] = field(default_factory=dict)
    sample: dict[str, list[str]] = field(default_factory=dict)
    unaligned: list[tuple[Column, list[str]]] = field(default_factory=list)  # with the old languages out of its reach


class _Lexicons:
    """Learns each corpus's lexicons when they are first needed, with the pieces of the new tokenizer."""

    def __init__(self, edits: Sequence[TableEdit], seed: int) -> None:
        segmenters = {side: segmenter for edit in edits for side, segmenter in edit.new_segmenters.items()}
        self._segmenters = {role: segmenters.get(role) or segmenters[Side.BOTH] for role in ROLES}
        self._learn = cache(lambda corpus, *cutters: learn_lexicons(corpus, cutters, seed))

    def of(self, column: Column, cut_as: Side, opposite_cut_as: Side) -> Lexicon:
        """From one column to the opposite one. Each is cut in the given role, whichever it has in its corpus."""
        cutters = [self._segmenters[cut_as], self._segmenters[opposite_cut_as]]
        if column.position == 1:
            cutters.reverse()
        return self._learn(column.corpus, *cutters)[column.position]


def align_new_pieces(
    texts: Sequence[LanguageText], known: KnownLanguages, edits: Sequence[TableEdit], seed: int
) -> Alignment:
    """Find the old pieces that each added piece translates, for every role in which a new language is given."""
    columns = [column for text in texts for column in text.columns]
    lexicons = _Lexicons(edits, seed)
    alignment = Alignment()

    for role, edit in zip(ROLES, (edits[SOURCE_TABLE], edits[TARGET_TABLE]), strict=True):
        new_texts = [text for text in texts if text.is_new and any(column.role == role for column in text.columns)]
        if not edit.plan.added:
            continue

        all_routes = []
        with progress(desc=f"Aligning the new {role} languages", total=len(new_texts), unit="language") as bar:
            for text in new_texts:
                routes = _routes(text.language, role, columns, known, lexicons)
                if not routes:
                    own_column = next(column for column in text.columns if column.role == role)
                    alignment.unaligned.append((own_column, known.on(role)))
                alignment.sample.update(_sample(_counterparts(routes, edit)))
                all_routes += routes
                bar.update()
        alignment.by_role[role] = _counterparts(all_routes, edit)
    return alignment


def _routes(
    language: str, role: Side, columns: Sequence[Column], known: KnownLanguages, lexicons: _Lexicons
) -> list[Lexicon]:
    """Lexicons from a new language to those that the model has in this role: direct ones, or else through a pivot."""
    own_columns = [column for column in columns if same_writing(column.language, language)]
    direct = [column for column in own_columns if known.has(column.opposite.language, role)]
    if direct:
        return [lexicons.of(column, role, role) for column in direct]

    routes = []
    for column in own_columns:
        pivot = column.opposite
        for onward in columns:
            if same_writing(onward.language, pivot.language) and known.has(onward.opposite.language, role):
                first_step = lexicons.of(column, role, pivot.role)
                routes.append(first_step.through(lexicons.of(onward, pivot.role, role)))
    return routes


def _counterparts(routes: Sequence[Lexicon], edit: TableEdit) -> Counterparts:
    """Weigh the kept pieces by their squared probabilities, which favours the likeliest over the many unlikely ones."""
    table = edit.table
    kept = (table.ids.keys() & edit.new_ids.keys()).difference(*(one.reserved for one in table.segmenters.values()))

    counterparts = {}
    for piece in edit.plan.added:
        weights: dict[str, float] = {}
        for route in routes:
            for old_piece, probability in route.translations.get(piece, {}).items():
                if old_piece in kept:
                    weights[old_piece] = weights.get(old_piece, 0.0) + route.occurrences[piece] * probability**2

        if weights:
            total = sum(weights.values())
            occurrences = max(route.occurrences[piece] for route in routes)
            counterparts[piece] = Counterpart({old: weight / total for old, weight in weights.items()}, occurrences)
    return counterparts


def _sample(counterparts: Counterparts) -> dict[str, list[str]]:
    """Pieces at even steps from the commonest to the rarest, so that none is picked for looking good."""
    readable = [piece for piece in counterparts if len(piece) >= SAMPLE_MIN_LENGTH] or list(counterparts)
    commonest_first = sorted(readable, key=lambda piece: (-counterparts[piece].occurrences, piece))
    step = max(len(commonest_first) // SAMPLE_PIECES, 1)

    sample = {}
    for piece in commonest_first[::step][:SAMPLE_PIECES]:
        weights = counterparts[piece].weights
        main, *others = sorted(weights, key=lambda old_piece: -weights[old_piece])[:SAMPLE_ORIGINS]
        sample[piece] = [main, *(other for other in others if weights[other] >= SAMPLE_MIN_WEIGHT)]
    return sample
