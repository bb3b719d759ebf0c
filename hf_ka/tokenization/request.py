"""What a user can ask of the surgery, and the checks on it that need neither the model nor the corpora."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.languages import split_pair


class Strategy(StrEnum):
    """How pieces are chosen: our rule, the paper's rule, and the five that the paper compares it with."""

    GUARDED = "guarded"  # swap where it saves clearly more tokens than it costs, and leave old text as it is
    ENTROPY = "entropy"  # the paper's Eq. 4
    FREQUENCY = "frequency"  # keep the most frequent pieces
    ADAPTED = "adapted"  # train a vocabulary afresh on the new pairs
    UNADAPTED = "unadapted"  # keep the old vocabulary, and add only tags
    EXPANSION = "expansion"  # add pieces and evict none
    ORACLE = "oracle"  # train a vocabulary afresh on all pairs

    @property
    def replaces_vocabulary(self) -> bool:
        return self in (Strategy.ADAPTED, Strategy.ORACLE)


class Init(StrEnum):
    """How the row of a new piece starts."""

    ALIGNED = "aligned"  # from the old pieces that it translates, by the parallel text
    SPELLING = "spelling"  # as the mean of the old pieces that spell it
    GAUSSIAN = "gaussian"  # at random, with the mean and spread of the old rows


STRATEGIES = tuple(strategy.value for strategy in Strategy)
INITS = tuple(init.value for init in Init)


@dataclass(frozen=True)
class SelectionSettings:
    """The arguments of `substitute_vocabulary` that decide which pieces come and go."""

    strategy: Strategy
    max_swaps: int | None
    new_vocab_size: int | None


def check_request(
    old: Mapping[str, object] | None,
    new: Mapping[str, object] | None,
    strategy: str = "guarded",
    max_swaps: int | None = None,
    new_vocab_size: int | None = None,
    init: str = "aligned",
    output_dir: str | Path | None = None,
    language_codes: Mapping[str, str] | None = None,
    characters: Mapping[str, object] | None = None,
) -> None:
    """Raise for every mistake in the arguments of `substitute_vocabulary` that shows without loading anything."""
    _check_choice("strategy", strategy, STRATEGIES)
    _check_choice("init", init, INITS)
    _check_count("max_swaps", max_swaps)
    _check_count("new_vocab_size", new_vocab_size)
    _check_pairs(old or {}, new or {}, characters or {})

    if strategy == Strategy.ORACLE and not old:
        raise HfKaError("The oracle strategy trains its vocabulary on all languages. Give the old pairs' text too.")
    if Strategy(strategy).replaces_vocabulary and max_swaps is not None:
        raise HfKaError(f"The {strategy} strategy replaces the whole vocabulary. Leave max_swaps out.")

    if characters and (Strategy(strategy).replaces_vocabulary or strategy == Strategy.UNADAPTED):
        raise HfKaError(f"The {strategy} strategy cannot add single characters. Leave the strategy out.")

    if output_dir is not None:
        _check_output_dir(output_dir)

    for language in language_codes or {}:
        if not any(language in split_pair(pair) for pair in new or {}):
            raise HfKaError(f"language_codes names {language!r}, which is in no new pair. Spell it as the pair does.")


def _check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise HfKaError(f"There is no {name} {value!r}. Choose one of {', '.join(choices)}.")


def _check_count(name: str, number: int | None) -> None:
    if number is not None and (not isinstance(number, int) or number < 0):
        raise HfKaError(f"{name} is {number!r}. Give a number of pieces.")


def _check_pairs(old: Mapping[str, object], new: Mapping[str, object], characters: Mapping[str, object]) -> None:
    if not isinstance(characters, Mapping):
        raise HfKaError('`characters` maps pairs to corpora, as {"en-de": "data/train"}.')
    if not (new or characters) or not isinstance(new, Mapping) or not isinstance(old, Mapping):
        raise HfKaError('Give at least one new pair. `new` and `old` map pairs to corpora, as {"en-ru": "data/train"}.')

    for pair in characters:
        split_pair(pair)
    pairs = [split_pair(pair) for pair in [*old, *new]]
    for source, target in pairs:
        if pairs.count((source, target)) > 1:
            raise HfKaError(f"{source}-{target} is given twice. Give each pair once, as either old or new.")


def _check_output_dir(output_dir: str | Path) -> None:
    folder = Path(output_dir).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise HfKaError(f"{output_dir} exists and is not an empty folder. Name another, or remove it.")
    if folder.resolve() == Path.cwd():
        raise HfKaError("The model's folder is made afresh, so it cannot be the current one. Name a new folder.")
