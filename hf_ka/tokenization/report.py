"""What a vocabulary substitution did, in a form that prints as a table and saves as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject
from hf_ka.history.facts import language_rows, origin_rows, unchanged_sentence
from hf_ka.history.history import History
from hf_ka.history.run import RunKind
from hf_ka.history.stage import known_fields
from hf_ka.terminal import format_table

FORMAT_VERSION = 1
_NUMBER_COLUMNS = range(2, 8)  # of the table of languages

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class LanguageReport:
    """One language before and after, measured with the two stock tokenizers."""

    language: str
    side: str  # "source", "target", or "both" where one model segments both
    is_new: bool
    sentences: int
    unk_before: float  # share of tokens
    unk_after: float
    length_before: float  # tokens a sentence, without </s> and language markers
    length_after: float
    entropy_before: float  # of the distribution over pieces, in bits
    entropy_after: float
    unchanged: float  # share of sentences that keep their tokens
    # The share of sentences that come back exactly from their ids. An older report has none.
    round_trip_before: float | None = None
    round_trip_after: float | None = None
    is_unseen: bool = False  # the sentences were set aside, and no piece was chosen on them


@dataclass(frozen=True)
class EVSReport:
    """What `substitute_vocabulary` did. It prints as a table, and shows as a page in a notebook.

    It holds figures and pieces, never a sentence of the corpora. Separate source and target vocabularies are added up.

    Args:
        base_model: The name or folder of the model before the surgery, if it had one.
        strategy: The strategy that chose the pieces.
        init: How the new rows started.
        seed: The surgery's seed.
        old_pairs: The old pairs for which text was given.
        new_pairs: The pairs that were added.
        size_before: The number of pieces before the surgery.
        size_after: The number of pieces after it.
        kept: The number of old pieces that stay.
        evicted: The number of old pieces that went.
        added: The number of new pieces.
        overlap: The share of the old vocabulary that is kept.
        expected_unchanged: The share of sentences that keep their ids, in text of the old languages among `languages`
            that the surgery did not see. Only the guarded strategy gives it, and only with text of an old pair.
        markers: For each new pair, the prefix, tag or codes that select it.
        languages: Each language's <unk> share, sentence length, entropy and round trip, before and after.
        notes: Anything else that the user should know about the result.
        origins: For a sample of the new pieces, the old ones that each one's row started from, the main one first.

    Example:
        >>> model, tokenizer, report = substitute_vocabulary("my-model", new={"en-ru": "data/train"})
        >>> print(report)
        >>> EVSReport.from_dict(report.to_dict()) == report
        True
    """

    base_model: str
    strategy: str
    init: str
    seed: int
    old_pairs: list[str]
    new_pairs: list[str]
    size_before: int
    size_after: int
    kept: int
    evicted: int
    added: int
    overlap: float
    expected_unchanged: float | None
    markers: dict[str, str]
    languages: list[LanguageReport]
    notes: list[str] = field(default_factory=list)
    origins: dict[str, list[str]] = field(default_factory=dict)

    def to_dict(self) -> JsonObject:
        """The report as plain values.

        Returns:
            What evs_report.json holds.

        Example:
            >>> text = json.dumps(report.to_dict())
        """
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, object]) -> "EVSReport":
        """Read a saved report.

        Args:
            saved: The content of an evs_report.json, or the result of `to_dict`.

        Returns:
            The report. Keys that a later release has added are left out.

        Raises:
            HfKaError: If the report has a format that this release cannot read.

        Example:
            >>> report = EVSReport.from_dict(json.loads(Path("wider/evs_report.json").read_text("utf-8")))
        """
        version = saved.get("format_version")
        if version != FORMAT_VERSION:
            raise HfKaError(f"This report has format {version}, and hf-ka reads {FORMAT_VERSION}. Upgrade hf-ka.")

        rows = saved["languages"]
        if not isinstance(rows, list | tuple):
            raise HfKaError("This report has no list of languages. Repeat `hf-ka evs` to make it again.")
        languages = [_from_record(LanguageReport, row) for row in rows]
        return _from_record(cls, {**saved, "languages": languages})

    def write_html(self, path: Path) -> None:
        """Save the report as a web page.

        Args:
            path: The file to write.

        Example:
            >>> report.write_html(Path("report.html"))
        """
        from hf_ka.reporting.page import write_report

        write_report(path, self._as_history(), {})

    def _repr_html_(self) -> str:
        from hf_ka.reporting.page import render_fragment

        return render_fragment(self._as_history(), {})

    def _as_history(self) -> History:
        return History(RunKind.EXTENSION, vocabulary=self.to_dict())

    def __str__(self) -> str:
        languages = language_rows(self.to_dict(), "->")  # some consoles have no arrow
        lines = [
            f"Vocabulary of {self.base_model or 'the model'}, strategy {self.strategy}: "
            f"{self.size_before:,} -> {self.size_after:,} pieces",
            f"kept {self.kept:,}, evicted {self.evicted:,}, added {self.added:,}; overlap {self.overlap:.1%}",
            "",
            format_table(languages, _NUMBER_COLUMNS),
            "",
        ]

        if self.origins:
            lines += [format_table(origin_rows(self.to_dict())), ""]
        if self.expected_unchanged is not None:
            lines.append(unchanged_sentence(self.to_dict()))
        lines += [f"{pair} is selected by: {marker}" for pair, marker in self.markers.items() if marker]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join(lines).rstrip()


def _from_record(kind: type[_Record], record: Mapping[str, object]) -> _Record:
    return kind(**known_fields(kind, record))
