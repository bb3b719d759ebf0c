"""Rows from JSON that holds a table column by column."""

from itertools import chain

from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject


def rows_of_lists(columns: dict[str, list[object]], name: str) -> list[JsonObject]:
    """One list a column. `name` is what to call the file in a message."""
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{key!r} has {len(column):,}" for key, column in columns.items())
        raise HfKaError(f"The lists in {name} are not aligned: {lengths}. Make them equally long.")

    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def rows_of_indexed_columns(columns: dict[str, JsonObject]) -> list[JsonObject]:
    """pandas' default layout, in which each column maps row numbers to values."""
    row_numbers = dict.fromkeys(chain.from_iterable(columns.values()))

    rows: list[JsonObject] = []
    for number in row_numbers:
        rows.append({name: column.get(number) for name, column in columns.items()})
    return rows
