"""The templates, and the facts that the page and the model card both state."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from hf_ka.reporting.history import History


@cache
def templates() -> Environment:
    return Environment(
        loader=PackageLoader("hf_ka.reporting"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def metric_title(metric: str) -> str:
    return {"bleu": "BLEU", "chrf": "chrF"}.get(metric, metric)


def signatures(history: History) -> list[str]:
    scores = [pair for stage in history.stages if stage.dev for pair in stage.dev["pairs"].values()]
    names = ("bleu", "chrf")
    return list(dict.fromkeys(f"{metric_title(n)}: {pair[f'{n}_signature']}" for n in names for pair in scores))


def language_rows(vocabulary: Mapping[str, Any]) -> list[list[str]]:
    """A header, then each language before and after the surgery."""
    rows = [["Language", "Side", "Sentences", "<unk>", "Tokens a sentence", "Entropy, bits", "Same ids"]]
    for row in vocabulary["languages"]:
        forms = {"unk": ".2%", "length": ".1f", "entropy": ".1f"}
        changes = [f"{row[f'{name}_before']:{form}} → {row[f'{name}_after']:{form}}" for name, form in forms.items()]
        language = row["language"] + (" (new)" if row["is_new"] else "")
        rows.append([language, row["side"], f"{row['sentences']:,}", *changes, f"{row['unchanged']:.1%}"])
    return rows


def surgery_sentence(vocabulary: Mapping[str, Any]) -> str:
    return (
        "The {strategy} strategy evicted {evicted:,} pieces and added {added:,}. The vocabulary had {size_before:,} "
        "pieces and has {size_after:,}; {overlap:.1%} of the old ones are kept."
    ).format_map(vocabulary)
