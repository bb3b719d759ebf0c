"""Small aids for declaring flags. `--help` lists groups, and the flags in each, in the order they were added."""

import argparse
from typing import TypedDict

Group = argparse._ArgumentGroup  # what `add_argument_group` returns; argparse gives it no public name


class _Repeatable(TypedDict):
    action: str
    nargs: str


# Keywords of `add_argument` for a flag that takes several values, and may be repeated.
MANY: _Repeatable = {"action": "extend", "nargs": "+"}
