"""One sentence, token by token, as in Table 7 of the paper: plain text in a terminal, colour in a notebook."""

from dataclasses import asdict, dataclass
from html import escape
from typing import Any

from hf_ka.terminal import format_table, printable

_COLOURS = {"learn": "#2e9e4f44", "against": "#e0701e55", "ignore": "transparent", "uncovered": "#88888833"}


@dataclass(frozen=True)
class TokenRow:
    """Across vocabularies, candidates and probabilities are those of buckets, each named by its shared prefix."""

    token: str
    action: str  # learn, against, ignore, or uncovered where the teacher cannot speak to the token
    teacher_probability: float | None
    student_probability: float
    kl: float | None
    teacher_candidates: list[tuple[str, float]]
    student_candidates: list[tuple[str, float]]

    def cells(self) -> list[str]:
        numbers = (self.teacher_probability, self.student_probability, self.kl)
        lists = (self.teacher_candidates, self.student_candidates)
        return [
            self.token,
            self.action,
            *("-" if number is None else f"{number:.3f}" for number in numbers),
            *("  ".join(f"{piece} {probability:.2f}" for piece, probability in top) for top in lists),
        ]


@dataclass(frozen=True)
class TokenView:
    source: str
    target: str
    teacher: str
    rows: list[TokenRow]

    _HEADER = ("Gold", "Action", "Teacher", "Student", "KL", "Teacher's candidates", "Student's candidates")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "TokenView":
        return cls(**{**record, "rows": [TokenRow(**row) for row in record["rows"]]})

    def _lead(self) -> list[tuple[str, str]]:
        return [("Source", self.source), ("Target", self.target), ("Teacher", self.teacher)]

    def __str__(self) -> str:
        lead = [printable(f"{title}: {text}") for title, text in self._lead()]
        return "\n".join([*lead, format_table([self._HEADER, *(row.cells() for row in self.rows)], (2, 3, 4))])

    def _repr_html_(self) -> str:
        def cells(tag: str, texts: Any) -> str:
            return "".join(f'<{tag} style="text-align:left;white-space:pre">{escape(text)}</{tag}>' for text in texts)

        # tex2jax_ignore: a notebook would typeset what stands between two dollar signs.
        lead = "<br>".join(f"<b>{title}:</b> <bdi>{escape(text)}</bdi>" for title, text in self._lead())
        body = "".join(f'<tr style="background:{_COLOURS[r.action]}">{cells("td", r.cells())}</tr>' for r in self.rows)
        table = f'<div style="overflow-x:auto"><table><tr>{cells("th", self._HEADER)}</tr>{body}</table></div>'
        return f'<div class="token-view tex2jax_ignore mathjax_ignore"><p>{lead}</p>{table}</div>'
