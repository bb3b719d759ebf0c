"""What a vocabulary substitution did, in a form that prints as a table and saves as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.reporting.history import History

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
        languages = [LanguageReport(**_known(LanguageReport, row)) for row in saved["languages"]]
        return cls(**{**_known(cls, saved), "languages": languages})

    def write_html(self, path: Path) -> None:
        from hf_ka.reporting.page import write_report

        write_report(path, History("extension", vocabulary=self.to_dict()), {})

    def _repr_html_(self) -> str:
        from hf_ka.reporting.page import render_fragment

        return render_fragment(History("extension", vocabulary=self.to_dict()), {})

    def __str__(self) -> str:
        rows = [("language", "side", "", "sentences", "<unk>", "tokens a sentence", "entropy, bits", "same ids")]
        rows += [
            (
                row.language,
                row.side,
                "new" if row.is_new else "old",
                f"{row.sentences:,}",
                f"{row.unk_before:.2%} -> {row.unk_after:.2%}",
                f"{row.length_before:.1f} -> {row.length_after:.1f}",
                f"{row.entropy_before:.1f} -> {row.entropy_after:.1f}",
                f"{row.unchanged:.1%}",
            )
            for row in self.languages
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            f"Vocabulary of {self.base_model or 'the model'}, strategy {self.strategy}: "
            f"{self.size_before:,} -> {self.size_after:,} pieces",
            f"kept {self.kept:,}, evicted {self.evicted:,}, added {self.added:,}; overlap {self.overlap:.1%}",
            "",
            *("  ".join(f"{c:{'<' if i < 3 else '>'}{widths[i]}}" for i, c in enumerate(row)) for row in rows),
            "",
        ]
        if self.expected_unchanged is not None:
            lines.append(f"Of other old-language sentences, about {self.expected_unchanged:.0%} keep their ids.")
        lines += [f"{pair} is selected by: {marker}" for pair, marker in self.markers.items() if marker]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes]).rstrip()


def _known(kind: Any, saved: Mapping[str, Any]) -> dict[str, Any]:
    return {item.name: saved[item.name] for item in fields(kind) if item.name in saved}
