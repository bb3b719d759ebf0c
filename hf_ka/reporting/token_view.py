"""One sentence, token by token, as in Table 7 of the paper: plain text in a terminal, colour in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from hf_ka.history.examples import TokenRowRecord, TokenViewRecord
from hf_ka.history.records import Action
from hf_ka.reporting.right_to_left import split_at_markup, split_at_phrases
from hf_ka.terminal import format_table, printable

_HEADER = ("Gold", "Action", "Teacher", "Student", "KL", "Teacher's candidates", "Student's candidates")
_NUMBER_COLUMNS = (2, 3, 4)
_BACKGROUNDS = {
    Action.LEARN: "#2e9e4f44",
    Action.AGAINST: "#e0701e55",
    Action.IGNORE: "transparent",
    Action.UNCOVERED: "#88888833",
}


@dataclass(frozen=True)
class TokenRow:
    """What the teacher and the student predict at one gold token.

    Across vocabularies, candidates and probabilities are those of buckets, each named by its shared prefix.

    Args:
        token: The gold token.
        action: What the student would do with the teacher's distribution here.
        teacher_probability: The teacher's probability of the gold token; None if the token is uncovered.
        student_probability: The student's probability of the gold token.
        kl: The KL divergence between the two distributions; None if the token is uncovered.
        teacher_candidates: The teacher's likeliest tokens, with their probabilities.
        student_candidates: The student's likeliest tokens, with their probabilities.
    """

    token: str
    action: Action
    teacher_probability: float | None
    student_probability: float
    kl: float | None
    teacher_candidates: list[tuple[str, float]]
    student_candidates: list[tuple[str, float]]

    def cells(self) -> list[str]:
        """The text of each column."""
        return [
            self.token,
            str(self.action),
            _format_number(self.teacher_probability),
            _format_number(self.student_probability),
            _format_number(self.kl),
            _format_candidates(self.teacher_candidates),
            _format_candidates(self.student_candidates),
        ]

    def to_dict(self) -> TokenRowRecord:
        """The row as `examples.json` stores it."""
        return TokenRowRecord(
            token=self.token,
            action=self.action,
            teacher_probability=self.teacher_probability,
            student_probability=self.student_probability,
            kl=self.kl,
            teacher_candidates=list(self.teacher_candidates),
            student_candidates=list(self.student_candidates),
        )


@dataclass(frozen=True)
class TokenView:
    """What a student would take from a teacher at each token of one sentence. Print it, or let a notebook show it.

    Args:
        source: The source sentence.
        target: Its gold translation.
        teacher: The teacher's name.
        rows: A row for each token of the target.

    Example:
        >>> view = view_tokens(student, teacher, "Save it.", "Speichern.", source_lang="en", target_lang="de")
        >>> [row.token for row in view.rows if row.action == "learn"]
    """

    source: str
    target: str
    teacher: str
    rows: list[TokenRow]

    def to_dict(self) -> TokenViewRecord:
        """The view as `examples.json` stores it."""
        rows = [row.to_dict() for row in self.rows]
        return TokenViewRecord(source=self.source, target=self.target, teacher=self.teacher, rows=rows)

    @classmethod
    def from_dict(cls, record: TokenViewRecord) -> "TokenView":
        """Read what `to_dict` gave."""
        rows = [TokenRow(**row) for row in record["rows"]]
        return cls(record["source"], record["target"], record["teacher"], rows)

    def _captions(self) -> dict[str, str]:
        return {"Source": self.source, "Target": self.target, "Teacher": self.teacher}

    def __str__(self) -> str:
        captions = [printable(f"{title}: {text}") for title, text in self._captions().items()]
        body = [row.cells() for row in self.rows]
        table = format_table([_HEADER, *body], right=_NUMBER_COLUMNS)
        return "\n".join([*captions, table])

    def _repr_html_(self) -> str:
        captions = "<br>".join(
            f"<b>{title}:</b> <bdi>{_isolated(split_at_markup(text))}</bdi>" for title, text in self._captions().items()
        )

        rows = [f"<tr>{_html_cells('th', _HEADER)}</tr>"]
        for row in self.rows:
            rows.append(f'<tr style="background:{_BACKGROUNDS[row.action]}">{_html_cells("td", row.cells())}</tr>')
        table = f'<div style="overflow-x:auto"><table>{"".join(rows)}</table></div>'

        # Without the two `_ignore` classes, a notebook would typeset what stands between two dollar signs.
        return f'<div class="token-view tex2jax_ignore mathjax_ignore"><p>{captions}</p>{table}</div>'


def _format_number(number: float | None) -> str:
    return "-" if number is None else f"{number:.3f}"


def _format_candidates(candidates: list[tuple[str, float]]) -> str:
    return "  ".join(f"{piece} {probability:.2f}" for piece, probability in candidates)


def _html_cells(tag: str, texts: Sequence[str]) -> str:
    cells = [_isolated(split_at_phrases(text)) for text in texts]
    return "".join(f'<{tag} style="text-align:left;white-space:pre">{cell}</{tag}>' for cell in cells)


def _isolated(parts: Sequence[str]) -> str:
    """Escape the parts, and let every second one run in its own direction."""
    return "".join(f"<bdi>{escape(part)}</bdi>" if number % 2 else escape(part) for number, part in enumerate(parts))
