"""Default values that can be told from the same values given by the user, as `splices=0` must be from no `splices`.

They are equal to the plain values, and stay marked through `dataclasses.replace` and `HfArgumentParser`.
Checkpoints pickle them, so they must stay importable from this path.
"""

from typing import Self


class DefaultNumber(float):
    """A number that the user has not set."""


class DefaultName(str):
    """A choice that the user has not set."""

    def __str__(self) -> Self:  # argparse passes a default through `str`
        return self


def is_set(value: object) -> bool:
    """Whether a setting's value is the user's own."""
    return value is not None and not isinstance(value, DefaultNumber | DefaultName)


def unmarked(value: object) -> object:
    """The plain value, for libraries that go by the exact type."""
    if isinstance(value, DefaultName):
        return "".join(value)
    return float(value) if isinstance(value, DefaultNumber) else value
