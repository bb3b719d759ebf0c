"""Clean a round's text before any of it is held out, and keep a table of what was dropped.

dropped/round-N.csv   the set, file, line, reason, source and target of each pair that the round dropped
"""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from datasets import Dataset
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.corpus.given import named_after
from hf_ka.data.loading import reading_of
from hf_ka.data.pairs import PairList
from hf_ka.errors import HfKaError
from hf_ka.files import atomic
from hf_ka.history.examples import DroppedExample
from hf_ka.languages import languages_of, pair_of
from hf_ka.models.memory import take_turn
from hf_ka.pairs.cleaning import REPEATED, SHIFTED, TOKENISED, UNTRANSLATED, find_dirt
from hf_ka.pairs.misaligned import MISALIGNED, SourceUse, source_use_for
from hf_ka.run.memory import Memory, pair_hashes
from hf_ka.run.texts import Texts, selected
from hf_ka.terminal import get_logger, printable
from hf_ka.trainers.arguments import KATrainingArguments

logger = get_logger(__name__)

_REMEDIES = {
    SHIFTED: "Look there for a sentence that one side has lost or split.",
    MISALIGNED: "Check that each source stands beside its own translation.",
    TOKENISED: "Detokenise the text, or the model would learn to put a space before each full stop.",
    UNTRANSLATED: "Export only the units that are translated.",
}
_FORMULA_SIGNS = tuple("=+-@\t\r'")  # a spreadsheet would run a cell that begins so, or swallow the apostrophe
_LONGEST_CELL = 32_000  # characters: about as many as Excel's cells hold
_EXAMPLES_A_REASON = 3
_LONGEST_EXAMPLE = 200  # characters


class DroppedPair(NamedTuple):
    set: str
    file: str
    line: str
    reason: str
    source: str
    target: str


@dataclass
class Dirt:
    dropped: list[DroppedPair] = field(default_factory=list)  # of the training and the replayed text
    in_scored_sets: dict[str, dict[str, int]] = field(default_factory=dict)  # counts by reason, for each such set

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(pair.reason for pair in self.dropped).most_common())

    @property
    def hashes(self) -> np.ndarray:
        """To know the same dirt in a later export. A repeat is the same as a pair that stays."""
        return pair_hashes((pair.source, pair.target) for pair in self.dropped if pair.reason != REPEATED)


def cleaned(
    given: Texts,
    memory: Memory,
    learned: np.ndarray,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    args: KATrainingArguments,
) -> tuple[Texts, Dirt]:
    """Pairs that an earlier round has dropped are not judged again, nor are those whose hashes are in `learned`."""

    def source_use(name: str) -> SourceUse | None:
        if pair_of(name) in given.new_pairs:
            return None
        return source_use_for(take_turn(model, args.device), tokenizer, name, args.corpus_settings().markers)

    dirt = Dirt()
    if not args.clean:
        return given, dirt
    known = np.concatenate([memory.dropped, learned])

    def clean(title: str, name: str, text: Dataset, use: SourceUse | None) -> Dataset:
        if "translation" not in text.column_names:
            return text
        rows = PairList(text, *languages_of(name))
        hashes = pair_hashes(rows)
        is_new, is_kept = ~np.isin(hashes, known), ~np.isin(hashes, memory.dropped)
        reasons = find_dirt(rows, languages_of(name), use, is_new, not args.allow_new_direction)
        dropped = dropped_pairs(title, text, rows, reasons)
        is_kept[list(reasons)] = False

        if is_most(dropped, len(rows)) or not is_kept.any():
            raise HfKaError(f"Most of {title} is not fit to learn: {account_of(dropped)} {remedy_for(dropped)}")
        if dropped:
            logger.warning("Cleaning dropped from %s: %s", printable(title), account_of(dropped))
        dirt.dropped += dropped
        return named_after(text, selected(text, is_kept))

    train = {name: clean(name, name, text, source_use(name)) for name, text in given.train.items()}
    # Only a sample of replayed text is used, so it is not worth the student's time.
    replay = {name: clean(f"replay {name}", name, text, None) for name, text in given.replay.items()}

    for split in ("dev", "keep", "test"):
        for name, text in getattr(given, split).items():
            rows = PairList(text, *languages_of(name))
            reasons = find_dirt(rows, languages_of(name), checks_languages=not args.allow_new_direction)
            # Fewer are as often cleaning's own mistakes, above all in telling what is misaligned without the student.
            by_rules = sum(reason != MISALIGNED for reason in reasons.values())
            if by_rules > len(rows) / 50 or len(reasons) > len(rows) / 12:
                account = account_of(dropped_pairs(name, text, rows, reasons))
                logger.warning("The %s set %s is scored as it is, but looks dirty: %s", split, printable(name), account)
                dirt.in_scored_sets[f"{split} {name}"] = dict(Counter(reasons.values()).most_common())
    return replace(given, train=train, replay=replay), dirt


def dropped_pairs(name: str, text: Dataset, rows: PairList, reasons: Mapping[int, str]) -> list[DroppedPair]:
    report = reading_of(text)
    places = [report.place_of(row) if report else ("", str(row + 1)) for row in reasons]
    return [
        DroppedPair(name, *place, why, *rows[row]) for place, (row, why) in zip(places, reasons.items(), strict=True)
    ]


def is_most(dropped: Sequence[DroppedPair], pairs: int) -> bool:
    """Repeats aside: a memory may well hold each pair many times."""
    repeats = sum(pair.reason == REPEATED for pair in dropped)
    return len(dropped) - repeats > (pairs - repeats) / 2


def account_of(dropped: Sequence[DroppedPair]) -> str:
    """Such as `300 untranslated, 12 cut off.`"""
    parts = []
    for reason, count in Counter(pair.reason for pair in dropped).most_common():
        first = next(pair for pair in dropped if pair.reason == reason)
        where = f" (the shift begins near line {printable(first.line)})" if reason == SHIFTED else ""
        parts.append(f"{count:,} {reason}{where}")
    return f"{', '.join(parts) or 'an earlier round dropped it'}."


def remedy_for(dropped: Sequence[DroppedPair]) -> str:
    reasons = Counter(pair.reason for pair in dropped if pair.reason != REPEATED).most_common(1)
    remedy = _REMEDIES.get(reasons[0][0] if reasons else "", "Check the file with `hf-ka inspect --model`.")
    return f"{remedy} To train on it as it is, give --no-clean."


# The tables.


def table_of(run: Path, round_number: int) -> Path:
    return run / "dropped" / f"round-{round_number}.csv"


def write_table(file: Path, pairs: Iterable[Sequence[str]]) -> None:
    # Excel takes a file for UTF-8 only if it has a byte-order mark.
    with atomic(file) as draft, open(draft, "w", encoding="utf-8-sig", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(DroppedPair._fields)
        for pair in pairs:
            table.writerow(("'" if cell.startswith(_FORMULA_SIGNS) else "") + cell[:_LONGEST_CELL] for cell in pair)


def forget_in_tables(run: Path, name: str) -> None:
    for file in run.glob("dropped/round-*.csv"):
        with open(file, encoding="utf-8-sig", errors="replace", newline="") as stream:
            rows = [[cell.removeprefix("'") for cell in cells] for cells in csv.reader(stream)][1:]
        if any(name in cells[:1] for cells in rows):
            write_table(file, (cells for cells in rows if name not in cells[:1]))


def examples_of(dropped: Sequence[DroppedPair]) -> list[DroppedExample]:
    """The first few for each reason."""
    examples = []
    for reason, _ in Counter(pair.reason for pair in dropped).most_common():
        for pair in [pair for pair in dropped if pair.reason == reason][:_EXAMPLES_A_REASON]:
            source, target = pair.source[:_LONGEST_EXAMPLE], pair.target[:_LONGEST_EXAMPLE]
            examples.append(DroppedExample(pair=pair.set, line=pair.line, reason=reason, source=source, target=target))
    return examples
