"""`hf-ka evs`: the vocabulary surgery alone."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

from hf_ka.cli.flags import MANY, Group
from hf_ka.cli.reading import add_reading_arguments, read_corpus
from hf_ka.cli.training import pair_and_path
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from datasets import Dataset

_EXAMPLE = "hf-ka evs --model MODEL --new en-ru=data/train --output-dir OUT"
_ABOUT_PIECES = "A piece is an entry of the vocabulary: a word, part of one, or a character."

_DESCRIPTION = """\
Swap rarely used entries of a model's vocabulary for those of new languages,
without training it (`hf-ka extend` does both).

example:
  hf-ka evs --model google-t5/t5-small --old en-de=data/train \\
    --new en-ru=data/train --output-dir run"""


class SurgeryOptions(TypedDict, total=False):
    """The keyword arguments of `substitute_vocabulary`, apart from the model, the corpora, the folder and the seed."""

    strategy: str
    max_swaps: int
    new_vocab_size: int
    init: str
    language_codes: dict[str, str]


def add_model_and_pairs(group: Group) -> None:
    """Add the main flags that `hf-ka evs` and `hf-ka extend` share."""
    group.add_argument("--model", help="The model to add to: a Hub id or a folder.")
    group.add_argument(
        "--new",
        **MANY,
        metavar="PAIR=CORPUS",
        help="Text of a language pair to add: en-ru=data/train reads data/train.en and data/train.ru.",
    )
    group.add_argument(
        "--old",
        **MANY,
        metavar="PAIR=CORPUS",
        help="Text of a language pair that the model has and should keep, such as en-de=data/train.",
    )


def add_vocabulary_arguments(parser: argparse.ArgumentParser) -> Group:
    """Add the group of flags that steer the surgery, and return it."""
    vocabulary = parser.add_argument_group("the new vocabulary", _ABOUT_PIECES)
    # The choices are spelled out because importing them would load torch, and make --help slow.
    vocabulary.add_argument(
        "--strategy",
        choices=("guarded", "entropy", "frequency", "adapted", "unadapted", "expansion", "oracle"),
        help="Which pieces are swapped. guarded spares the old languages, entropy is the paper's rule, and the rest "
        "are its comparisons. Default: guarded.",
    )
    vocabulary.add_argument(
        "--max-swaps", type=int, metavar="N", help="Add at most N pieces. Default: the strategy decides."
    )
    vocabulary.add_argument(
        "--new-vocab-size",
        type=int,
        metavar="N",
        help="Choose among N pieces of the new languages. Default: 4,000 a language, up to the old size, which "
        "adapted and oracle always take.",
    )
    vocabulary.add_argument(
        "--init",
        choices=("aligned", "spelling", "gaussian"),
        help="A new piece starts from the old ones that it translates (aligned), from those that spell it (spelling), "
        "or at random (gaussian). Default: aligned.",
    )
    vocabulary.add_argument(
        "--language-code",
        **MANY,
        metavar="LANG=CODE",
        help="The M2M100, NLLB or mBART code that a new language takes, such as kv=zu. Default: its own.",
    )
    return vocabulary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --model MODEL --new PAIR=CORPUS --output-dir DIR [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    add_model_and_pairs(main)
    main.add_argument("--output-dir", metavar="DIR", help="A new folder for the model, tokenizer and report.")

    characters = parser.add_argument_group("missing characters of an old language")
    characters.add_argument(
        "--characters",
        **MANY,
        metavar="CORPUS",
        help="Add the characters that the tokenizer lacks for this text of an old pair, such as en-de=data/train. "
        "It can stand in place of --new.",
    )
    characters.add_argument(
        "--source-lang", metavar="LANG", help="The source language of a --characters corpus that names no pair."
    )
    characters.add_argument("--target-lang", metavar="LANG", help="Its target language.")

    vocabulary = add_vocabulary_arguments(parser)
    vocabulary.add_argument(
        "--seed", type=int, default=0, metavar="N", help="The same seed gives the same model. Default: 0."
    )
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
