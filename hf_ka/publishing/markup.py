"""Markdown for cards. Names and reasons come from strangers, so all of them are escaped."""

import re
from collections.abc import Sequence

from hf_ka.history.records import ModelRecord
from hf_ka.publishing.redaction import is_on_hub, repo_of
from hf_ka.terminal import printable

# Markdown's and HTML's own characters, and what would turn an address into a link.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|$~&#@]|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    """Make text show as it is. This uses entities, since backslashes would not stop the Hub's maths or its links."""
    return _SPECIAL.sub(lambda match: f"&#{ord(match[0])};", printable(text))


def code(text: str, in_table: bool = True) -> str:
    """Inline code that no backtick in the text can close."""
    text = printable(text)
    if in_table:
        text = text.replace("|", "\\|")
    if "`" not in text:
        return f"`{text}`"

    longest_run = max(len(backticks) for backticks in re.findall("`+", text))
    fence = "`" * (longest_run + 1)
    return f"{fence} {text} {fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """A table whose cells are Markdown already. The first row is the header."""
    header, *body = rows
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """A table whose cells are plain text."""
    return table([list(map(escape, row)) for row in rows])


def link(model: ModelRecord) -> str:
    """A model's name, with a link if it is on the Hub."""
    repo = repo_of(model)
    text = escape(repo)
    if is_on_hub(model) and "/" in repo:
        text = f"[{text}](https://huggingface.co/{repo})"

    if repo == model["name"]:
        return text
    return f"{escape(model['name'])}: {text}"


def license_text(model: ModelRecord | None) -> str:
    declared = model.get("license") if model else None
    return escape(declared or "unknown")
