"""`hf-ka evs`: the vocabulary surgery alone."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

from hf_ka.cli.reading import MANY, add_reading_arguments, read_corpus
from hf_ka.cli.training import pair_and_path
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from datasets import Dataset

_EXAMPLE = "hf-ka evs --model MODEL --new en-ru=data/train --output-dir OUT"


class SurgeryOptions(TypedDict, total=False):
    """The keyword arguments of `substitute_vocabulary`, apart from the model, the corpora, the folder and the seed."""

    strategy: str
    max_swaps: int
    new_vocab_size: int
    init: str
    language_codes: dict[str, str]


def add_surgery_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `hf-ka evs` and `hf-ka extend` share."""
    group = parser.add_argument_group("vocabulary")
    group.add_argument("--model", help="a Hub id or a folder")
    group.add_argument("--old", **MANY, metavar="PAIR=D", help="a sample of a pair the model has, as en-de=data/train")
    group.add_argument("--new", **MANY, metavar="PAIR=D", help="a pair to add, as en-ru=data/train")

    # The choices are spelled out because importing them would load torch, and make --help slow.
    group.add_argument(
        "--strategy",
        choices=("guarded", "entropy", "frequency", "adapted", "unadapted", "expansion", "oracle"),
        help="guarded by default; entropy is the paper's rule, and the rest are its comparisons",
    )
    group.add_argument("--max-swaps", type=int, metavar="N", help="add at most N pieces")
    group.add_argument("--new-vocab-size", type=int, metavar="N", help="choose among N pieces of the new languages")
    group.add_argument(
        "--init", choices=("aligned", "spelling", "gaussian"), help="how new rows start; aligned by default"
    )
    group.add_argument(
        "--language-code", **MANY, metavar="LANG=CODE", help="the M2M100, NLLB or mBART code that a new language takes"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of `hf-ka evs`."""
    add_surgery_arguments(parser)
    parser.add_argument(
        "--characters",
        **MANY,
        metavar="D",
        help="text of a pair that the model has, as en-de=data/train: add the characters that its tokenizer lacks",
    )
    parser.add_argument("--source-lang", help="of a --characters corpus that is not written as PAIR=D")
    parser.add_argument("--target-lang")
    parser.add_argument("--output-dir", help="a new folder for the model, its tokenizer and the report")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same model")
    add_reading_arguments(parser)


def assignments(items: Sequence[str] | None, flag: str, example: str) -> dict[str, str]:
    """Read the NAME=VALUE words of one flag. `example` is such a word, for the error message."""
    values: dict[str, str] = {}
    for item in items or []:
        name, _, value = item.partition("=")
        if not name or not value:
            raise HfKaError(f"{flag} {item} has no name and value. Write it as {flag} {example}.")
        if name in values:
            raise HfKaError(f"{flag} names {name} twice. Give it once.")
        values[name] = value
    return values


def surgery_options(options: argparse.Namespace) -> SurgeryOptions:
    """The surgery's options that the user set. The others are left out, so that they keep their defaults."""
    given = SurgeryOptions()
    if options.strategy is not None:
        given["strategy"] = options.strategy
    if options.max_swaps is not None:
        given["max_swaps"] = options.max_swaps
    if options.new_vocab_size is not None:
        given["new_vocab_size"] = options.new_vocab_size
    if options.init is not None:
        given["init"] = options.init
    if options.language_code:
        given["language_codes"] = assignments(options.language_code, "--language-code", "kl=zu")
    return given


def run(options: argparse.Namespace) -> int:
    """Do the surgery, save its result and print its report."""
    required = {
        "--model": options.model,
        "--new or --characters": options.new or options.characters,
        "--output-dir": options.output_dir,
    }
    missing = [flag for flag, value in required.items() if not value]
    if missing:
        raise HfKaError(f"Missing {', '.join(missing)}. Try: {_EXAMPLE}")

    old_specs = assignments(options.old, "--old", "en-de=data/train")
    new_specs = assignments(options.new, "--new", "en-de=data/train")
    paired = ["=".join(pair_and_path(spec, options)) for spec in options.characters or []]
    character_specs = assignments(paired, "--characters", "en-de=data/train")
    settings = surgery_options(options)

    from hf_ka.languages import split_pair
    from hf_ka.models.locating import locate
    from hf_ka.tokenization.request import check_request
    from hf_ka.tokenization.substitution import substitute_vocabulary

    # Reading the corpora can take long, so other mistakes are looked for first.
    check_request(old_specs, new_specs, output_dir=options.output_dir, characters=character_specs, **settings)
    locate(options.model)

    def read(specs: dict[str, str]) -> "dict[str, Dataset]":
        return {pair: read_corpus(spec, *split_pair(pair), options) for pair, spec in specs.items()}

    _, _, report = substitute_vocabulary(
        options.model,
        old=read(old_specs),
        new=read(new_specs),
        characters=read(character_specs),
        output_dir=options.output_dir,
        seed=options.seed,
        **settings,
    )

    untrained = "the new pairs" if new_specs else "text with the new characters"
    print(f"{report}\n\nSaved in {options.output_dir}. The model has yet to be trained on {untrained}.")
    return 0
