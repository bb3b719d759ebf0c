"""What goes into a surgery's report: each language's figures before and after, and the notes."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_ka.models.codec import Codec
from hf_ka.models.directions import Direction
from hf_ka.tokenization.counterparts import PieceAlignment
from hf_ka.tokenization.report import LanguageReport
from hf_ka.tokenization.request import Strategy
from hf_ka.tokenization.survey import Survey
from hf_ka.tokenization.tables import PairSide, TablePlan
from hf_ka.tokenization.texts import MIN_SET_ASIDE, LanguageText, Purpose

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


def expected_unchanged(plans: Sequence[TablePlan], languages: Sequence[LanguageReport]) -> float | None:
    """The share of other old-language sentences that keep their ids: as measured, or else as the strategy estimates."""
    estimates = [plan.expected_unchanged for plan in plans if plan.expected_unchanged is not None]
    old_languages = [language for language in languages if not language.is_new]
    if not estimates or not old_languages:
        return None

    measured = fmean(language.unchanged for language in old_languages)
    if all(language.is_unseen for language in old_languages):
        return measured
    return min(fmean(estimates), measured)


def _cut(tokenizer: PreTrainedTokenizerBase, lines: list[str], side: PairSide, as_unknown: Collection[str]) -> _Cut:
    options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
    codec = Codec(PreTrainedConfig(), tokenizer, Direction("", ""))
    if side == PairSide.TARGET:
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


# ----------------------------------------------------------------------------------------------------------------------
# The notes: what the figures do not show.

MIN_ROUND_TRIP = 0.98  # below this, a note names the characters that do not come back
CHARACTERS_SHOWN = 8
LOST_CHARACTERS_SHOWN = 3


def notes_on(
    survey: Survey,
    alignment: PieceAlignment,
    measurements: Sequence[Measurement],
    strategy: Strategy,
    *,
    hold_back: bool,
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


def _on_rows(alignment: PieceAlignment, hold_back: bool) -> list[str]:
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
