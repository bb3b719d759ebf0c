"""Lay out `--help`. argparse would list flags as they were added, and break lines inside a flag's name."""

import argparse
import shutil
import textwrap
from collections.abc import Mapping

from hf_ka.cli.help_groups import Group
from hf_ka.cli.help_pages import Page

UNGROUPED = "other flags"

_INDENT = "  "
_COMMAND_COLUMN = 14  # where the text beside a command begins
_FLAG_COLUMN = 25
_NARROWEST, _WIDEST = 60, 100


def overview_help(parser: argparse.ArgumentParser, page: Page, commands: Mapping[str, str]) -> str:
    """The text of `hf-ka --help`. `commands` gives a summary for each name."""
    rows = [_row(name, summary, _COMMAND_COLUMN) for name, summary in commands.items()]
    listing = "\n".join(["commands:", *rows])
    closing = _wrap("`hf-ka COMMAND --help` gives an example of a command, and all its flags.")
    return "\n\n".join([*_opening(parser, page), listing, closing]) + "\n"


def command_help(parser: argparse.ArgumentParser, page: Page) -> str:
    """The text of `hf-ka COMMAND --help`."""
    blocks = _opening(parser, page)
    for group, actions in _grouped(parser, page):
        note = [_wrap(group.note, _INDENT, _INDENT), ""] if group.note else []
        rows = [_row(_as_typed(action), action.help or "", _FLAG_COLUMN) for action in actions]
        blocks.append("\n".join([f"{group.title}:", *note, *rows]))

    if parser.epilog:
        blocks.append(_wrap(parser.epilog))
    return "\n\n".join(blocks) + "\n"


def _opening(parser: argparse.ArgumentParser, page: Page) -> list[str]:
    example = f" \\\n{_INDENT * 2}".join(page.example)
    return [parser.format_usage().rstrip(), _wrap(page.purpose), f"example:\n{_INDENT}{example}"]


def _grouped(parser: argparse.ArgumentParser, page: Page) -> list[tuple[Group, list[argparse.Action]]]:
    """Each flag goes to the first group that names it. One that none names is listed all the same."""
    unplaced = {_name_of(action): action for action in parser._actions}
    unplaced["--help"] = unplaced.pop("--help")  # argparse puts it first

    sections = []
    for group in (Group("main flags", page.main_flags), *page.groups):
        actions = [unplaced.pop(name) for name in group.flags.split() if name in unplaced]
        sections.append((group, actions))
    sections.append((Group(UNGROUPED if page.groups else "flags", ""), list(unplaced.values())))

    return [(group, actions) for group, actions in sections if actions]


def _name_of(action: argparse.Action) -> str:
    long_flags = [flag for flag in action.option_strings if flag.startswith("--")]
    return long_flags[0] if long_flags else action.dest


def _as_typed(action: argparse.Action) -> str:
    """Such as `--test, --data CORPUS ...`."""
    value = str(action.metavar or action.dest.upper())
    if action.choices:
        value = "{" + ",".join(action.choices) + "}"

    flags = ", ".join(action.option_strings)
    if not flags:
        return value
    if action.nargs == 0:
        return flags
    if action.nargs == "?":
        return f"{flags} [{value}]"
    return f"{flags} {value} ..." if action.nargs == "+" else f"{flags} {value}"


def _row(name: str, text: str, column: int) -> str:
    """The text stands beside the name, or below one that is too long."""
    label = _INDENT + name
    margin = " " * column
    if len(label) + len(_INDENT) > column or not text:
        return f"{label}\n{_wrap(text, margin, margin)}".rstrip()
    return _wrap(text, label.ljust(column), margin)


def _wrap(text: str, first_indent: str = "", later_indent: str = "") -> str:
    width = min(max(shutil.get_terminal_size().columns - 1, _NARROWEST), _WIDEST)
    return textwrap.fill(
        text,
        width,
        initial_indent=first_indent,
        subsequent_indent=later_indent,
        break_on_hyphens=False,
        break_long_words=False,
    )
