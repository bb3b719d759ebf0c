"""What a vocabulary substitution did, in a form that prints as a table and saves as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.history.facts import language_rows
from hf_ka.history.history import History
from hf_ka.history.stage import known_fields
from hf_ka.terminal import format_table

FORMAT_VERSION = 1


@dataclass(frozen=True)
class LanguageReport:
    """One language before and after, measured with the two stock tokenizers on the text that was given."""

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


@dataclass(frozen=True)
class EVSReport:
    """Holds figures only, never a sentence of the corpora. Separate source and target vocabularies are added up."""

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
    overlap: float  # share of the old vocabulary that is kept
    expected_unchanged: float | None  # estimate for old-language text that the surgery did not see; guarded only
    markers: dict[str, str]  # for each new pair, the prefix, tag or codes that select it
    languages: list[LanguageReport]
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "EVSReport":
        if (version := saved.get("format_version")) != FORMAT_VERSION:
            raise HfKaError(f"This report has format {version}, and hf-ka reads {FORMAT_VERSION}. Upgrade hf-ka.")
        languages = [LanguageReport(**known_fields(LanguageReport, row)) for row in saved["languages"]]
        return cls(**{**known_fields(cls, saved), "languages": languages})

    def write_html(self, path: Path) -> None:
        from hf_ka.reporting.page import write_report

        write_report(path, History("extension", vocabulary=self.to_dict()), {})

    def _repr_html_(self) -> str:
        from hf_ka.reporting.page import render_fragment

        return render_fragment(History("extension", vocabulary=self.to_dict()), {})

    def __str__(self) -> str:
        lines = [
            f"Vocabulary of {self.base_model or 'the model'}, strategy {self.strategy}: "
            f"{self.size_before:,} -> {self.size_after:,} pieces",
            f"kept {self.kept:,}, evicted {self.evicted:,}, added {self.added:,}; overlap {self.overlap:.1%}",
            "",
            format_table(language_rows(self.to_dict(), "->"), range(2, 7)),  # some consoles have no arrow
            "",
        ]
        if self.expected_unchanged is not None:
            lines.append(f"Of other old-language sentences, about {self.expected_unchanged:.0%} keep their ids.")
        lines += [f"{pair} is selected by: {marker}" for pair, marker in self.markers.items() if marker]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes]).rstrip()
