"""What the terminal, the page and the model card all say of a history, as plain text."""

from collections.abc import Mapping
from typing import Any

from hf_ka.history.run import RunRecord
from hf_ka.metrics import TITLES
from hf_ka.terminal import format_table, printable


def metric_title(metric: str) -> str:
    return TITLES.get(metric, metric)


def search_title(num_beams: int) -> str:
    return "greedy" if num_beams == 1 else f"beam {num_beams}"


def signatures(history: RunRecord) -> list[str]:
    scores = [pair for stage in history.stages if stage.dev for pair in stage.dev["pairs"].values()]
    return list(dict.fromkeys(f"{TITLES[name]}: {pair[f'{name}_signature']}" for name in TITLES for pair in scores))


def language_rows(vocabulary: Mapping[str, Any], arrow: str = "→") -> list[list[str]]:
    """A header, then each language before and after the surgery."""
    rows = [["Language", "Side", "Sentences", "<unk>", "Tokens a sentence", "Entropy, bits", "Same ids"]]
    for row in vocabulary["languages"]:
        forms = {"unk": ".2%", "length": ".1f", "entropy": ".1f"}
        changes = [f"{row[f'{n}_before']:{form}} {arrow} {row[f'{n}_after']:{form}}" for n, form in forms.items()]
        language = row["language"] + (" (new)" if row["is_new"] else "")
        rows.append([language, row["side"], f"{row['sentences']:,}", *changes, f"{row['unchanged']:.1%}"])
    return rows


def surgery_sentence(vocabulary: Mapping[str, Any]) -> str:
    return (
        "The {strategy} strategy evicted {evicted:,} pieces and added {added:,}. The vocabulary had {size_before:,} "
        "pieces and has {size_after:,}; {overlap:.1%} of the old ones are kept."
    ).format_map(vocabulary)


def stage_rows(history: RunRecord) -> list[list[str]]:
    """A header, then a row for each stage and pair."""
    splits = [split for split in ("dev", "test") if any(getattr(stage, split) for stage in history.stages)]
    names = TITLES | ({} if history.metric in TITLES else {"score": history.metric})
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


def comparison_lines(history: RunRecord) -> list[str]:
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


def closing_table(history: RunRecord) -> str:
    rows = stage_rows(history)
    numbers = [place for place, title in enumerate(rows[0]) if title.startswith(("dev ", "test "))]
    lines = [format_table(rows, numbers), ""]
    lines += [printable(f"Stage {s.index} {s.status}: {s.reason}") for s in history.stages if s.reason]
    lines += map(printable, comparison_lines(history))
    for split, gains in history.summary().items():
        parts = f"adaptation {gains['adaptation']:+.2f}, then AQG {gains['aqg']:+.2f}, AQD {gains['aqd']:.2f}"
        lines.append(f"{split} {history.metric}: {parts}")
    if any(stage.kept for stage in history.stages) and (scores := history.best.dev):
        search, limit = search_title(history.decoding["num_beams"]), history.decoding["max_length"]
        cut = sum(pair["at_limit"] for pair in scores["pairs"].values())
        lines.append(f"Decoding: {search}, up to {limit} tokens ({cut} dev outputs reach that)")
        lines += signatures(history)
    return "\n".join(lines)
