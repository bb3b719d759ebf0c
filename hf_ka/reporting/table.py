"""Plain-text tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hf_ka.reporting.history import History


def printable(text: str) -> str:
    """A name or a sentence must not be able to steer the terminal."""
    return "".join(" " if ord(c) < 32 or 127 <= ord(c) < 160 else c for c in text)


def format_table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """The first row is the header; the columns in `right` hold numbers."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [[(c.rjust if i in right else c.ljust)(widths[i]) for i, c in enumerate(row)] for row in rows]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(line).rstrip() for line in lines)


def stage_rows(history: "History") -> list[list[str]]:
    """A header, then a row for each stage and pair."""
    splits = [split for split in ("dev", "test") if any(getattr(stage, split) for stage in history.stages)]
    names = {"bleu": "BLEU", "chrf": "chrF"} | ({} if history.metric in ("bleu", "chrf") else {"score": history.metric})
    several = len(history.directions) > 1
    rows = [["Stage", "From", *["Pair"] * several, *(f"{s} {n}" for s in splits for n in names.values()), "Outcome"]]

    def cell(scores: dict[str, Any] | None, pair: str, name: str) -> str:
        return f"{scores['pairs'][pair][name]:.2f}" if scores and pair in scores["pairs"] else "-"

    for stage in history.stages:
        outcome = "" if stage.kind == "initial" else stage.status
        for place, pair in enumerate(list(history.directions)[: None if stage.dev else 1]):
            numbers = [cell(getattr(stage, split), pair, name) for split in splits for name in names]
            first, last = ([str(stage.index), stage.label], outcome) if place == 0 else (["", ""], "")
            rows.append([*first, *[pair if stage.dev else ""] * several, *numbers, last])
    return rows


_RIVALS = {"previous": "the student before it", "adapted": "the student before any teacher", "control": "its control"}


def comparison_lines(history: "History") -> list[str]:
    """Each stage against its control on dev, and each difference on test with the paired bootstrap's p."""
    lines = []
    for stage in history.stages:
        if stage.control and stage.dev:
            theirs, steps = stage.control["dev"]["score"], stage.control["steps"]
            lines.append(
                f"Stage {stage.index}, dev {history.metric}: {stage.dev['score'] - theirs:+.2f} against its control, "
                f"which scores {theirs:.2f} after {steps} steps without the teacher"
            )
        for pair, first in stage.comparisons.get("previous", {}).items():
            found = ((by_pair[pair], _RIVALS[name]) for name, by_pair in stage.comparisons.items())
            parts = (f"{one['difference']:+.2f} against {rival} (p = {one['p']:.3f})" for one, rival in found)
            where = f" {pair}" * (len(history.directions) > 1)
            lines.append(f"Stage {stage.index}, test{where} {first['metric']}: {'; '.join(parts)}")
    return lines


def closing_table(history: "History") -> str:
    rows = stage_rows(history)
    numbers = [place for place, title in enumerate(rows[0]) if title.startswith(("dev ", "test "))]
    lines = [format_table(rows, numbers), ""]
    lines += [printable(f"Stage {s.index} {s.status}: {s.reason}") for s in history.stages if s.reason]
    lines += map(printable, comparison_lines(history))
    for split, gains in history.summary().items():
        parts = f"adaptation {gains['adaptation']:+.2f}, then AQG {gains['aqg']:+.2f}, AQD {gains['aqd']:.2f}"
        lines.append(f"{split} {history.metric}: {parts}")
    if any(stage.kept for stage in history.stages) and (scores := history.best.dev):
        beams, limit = history.decoding["num_beams"], history.decoding["max_length"]
        cut = sum(pair["at_limit"] for pair in scores["pairs"].values())
        search = "greedy" if beams == 1 else f"beam {beams}"
        lines.append(f"Decoding: {search}, up to {limit} tokens ({cut} dev outputs reach that)")
        for name, title in (("bleu", "BLEU"), ("chrf", "chrF")):
            signatures = dict.fromkeys(pair[f"{name}_signature"] for pair in scores["pairs"].values())
            lines.append(f"{title}: {'; '.join(signatures)}")
    return "\n".join(lines)
