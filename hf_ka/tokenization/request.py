"""Checks on a request for surgery that need neither the model nor the corpora."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.languages import split_pair
from hf_ka.tokenization.rows import INITS
from hf_ka.tokenization.strategies import STRATEGIES


def check_request(
    old: Any,
    new: Any,
    strategy: str = "guarded",
    max_swaps: int | None = None,
    new_vocab_size: int | None = None,
    init: str = "spelling",
    output_dir: str | Path | None = None,
) -> None:
    """Raise for every mistake that can be seen without loading anything."""
    for name, value, choices in (("strategy", strategy, STRATEGIES), ("init", init, INITS)):
        if value not in choices:
            raise HfKaError(f"There is no {name} {value!r}. Choose one of {', '.join(choices)}.")
    for name, number in (("max_swaps", max_swaps), ("new_vocab_size", new_vocab_size)):
        if number is not None and (not isinstance(number, int) or number < 0):
            raise HfKaError(f"{name} is {number!r}. Give a number of pieces.")
    if not new or not isinstance(new, Mapping) or not isinstance(old or {}, Mapping):
        raise HfKaError('Give at least one new pair. `new` and `old` map pairs to corpora, as {"en-ru": "data/train"}.')
    pairs = [split_pair(pair) for pair in [*(old or {}), *new]]
    if twice := ["-".join(pair) for pair in pairs if pairs.count(pair) > 1]:
        raise HfKaError(f"{twice[0]} is given twice. Give each pair once, as either old or new.")
    if strategy == "oracle" and not old:
        raise HfKaError("The oracle strategy trains its vocabulary on all languages. Give the old pairs' text too.")
    if strategy in ("adapted", "oracle") and max_swaps is not None:
        raise HfKaError(f"The {strategy} strategy replaces the whole vocabulary. Leave max_swaps out.")
    if output_dir is not None:
        folder = Path(output_dir).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise HfKaError(f"{output_dir} exists and is not an empty folder. Name another, or remove it.")
        if folder.resolve() == Path.cwd():
            raise HfKaError("The model's folder is made afresh, so it cannot be the current one. Name a new folder.")
