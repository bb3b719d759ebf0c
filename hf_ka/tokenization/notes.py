"""The notes of a surgery's report: what its figures do not show."""

import unicodedata
from collections.abc import Iterable, Sequence

from hf_ka.tokenization.aligning.pivoting import Alignment
from hf_ka.tokenization.corpora import Purpose
from hf_ka.tokenization.measuring import Measurement
from hf_ka.tokenization.request import Strategy
from hf_ka.tokenization.survey import Survey

MIN_ROUND_TRIP = 0.98  # below this, a note names the characters that do not come back
CHARACTERS_SHOWN = 8
LOST_CHARACTERS_SHOWN = 3


def notes_on(
    survey: Survey, alignment: Alignment, measurements: Sequence[Measurement], strategy: Strategy, *, hold_back: bool
) -> list[str]:
    return [
        *_on_new_languages(survey),
        *_on_rows(alignment, hold_back),
        *_on_missing_text(survey, strategy),
        *_on_round_trips(survey, measurements),
        *_on_figures(measurements),
    ]


def _on_new_languages(survey: Survey) -> list[str]:
    notes = []
    has_new_pairs = any(text.is_given_as(Purpose.NEW) for text in survey.texts)
    if has_new_pairs and not any(text.is_new for text in survey.texts):
        notes.append("The model has every language of the new pairs already, so none needed pieces.")

    if survey.unspelled:
        languages = _listed(text.language for text in survey.unspelled)
        notes.append(f"The tokenizer could not spell {languages}, which therefore counted as new.")
    return notes


def _on_rows(alignment: Alignment, hold_back: bool) -> list[str]:
    notes = []
    if not hold_back and any(alignment.by_role.values()):
        notes.append("The new rows were not held back, so the old pairs are worse until the model has been trained.")

    for column, old_languages in alignment.unaligned:
        notes.append(
            f"No text leads from {column.language} to a {column.role} language of the model "
            f"({_listed(old_languages) or 'it has none left'}), so its rows started from their spelling. "
            f"To align them, give text of an old pair that has {column.opposite.language} on one side and such a "
            "language on the other."
        )
    return notes


def _on_missing_text(survey: Survey, strategy: Strategy) -> list[str]:
    notes = []
    if not survey.has_old_text and strategy != Strategy.EXPANSION:
        notes.append("No old pair was given, so the tokenizer's own scores decided which pieces to evict.")

    spared = [language.language for language in survey.unsampled.added_earlier]
    if spared and strategy == Strategy.GUARDED:
        notes.append(
            f"An earlier surgery added {_listed(spared)}. Its pieces stay, and no piece that its alphabet spells was "
            "added. With text of it as an old pair, a new language in the same script can get more pieces."
        )
    if survey.without_text:
        notes.append(
            f"No text of {_listed(survey.without_text)} was given, so no figure here says how much of it is cut "
            "otherwise now. Text of it as an old pair would be protected, and measured."
        )
    return notes


def _on_round_trips(survey: Survey, measurements: Sequence[Measurement]) -> list[str]:
    notes = []
    if survey.spared_characters:
        notes.append(f"The normaliser no longer changes {_named(survey.spared_characters, CHARACTERS_SHOWN)}.")

    losses = []
    for text, (figures, lost) in zip(survey.texts, measurements, strict=True):
        is_wanted = text.is_new or text.is_given_as(Purpose.CHARACTERS)
        if is_wanted and lost and (figures.round_trip_after or 0.0) < MIN_ROUND_TRIP:
            commonest = [character for character, _ in lost.most_common()]
            losses.append(f"{text.language} loses {_named(commonest, LOST_CHARACTERS_SHOWN)}")
    if losses:
        notes.append(
            f"Not every line comes back exactly: {'; '.join(losses)}. A stock tokenizer cannot keep other kinds of "
            "space or repeated ones, rules that the old languages need stay, and a character that your text lacks "
            "gets no row."
        )
    return notes


def _on_figures(measurements: Sequence[Measurement]) -> list[str]:
    seen = [figures.language for figures, _ in measurements if not figures.is_unseen]
    if not seen:
        return []
    return [f"The figures of {_listed(seen)} come from text on which the pieces were chosen, so they flatter."]


def _listed(languages: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(languages))


def _named(characters: Sequence[str], limit: int) -> str:
    """Characters as they look or, if they are invisible, by their names."""
    shown = []
    for character in characters[:limit]:
        is_visible = unicodedata.category(character)[0] in "LNPS"
        shown.append(character if is_visible else unicodedata.name(character, f"U+{ord(character):04X}"))

    more = f" and {len(characters) - limit} more" if len(characters) > limit else ""
    return ", ".join(shown) + more
