"""`hf-ka evs`: the vocabulary surgery alone."""

import argparse
from collections.abc import Sequence
from typing import Any

from hf_ka.cli.reading import MANY, add_reading_arguments, read_corpus
from hf_ka.errors import HfKaError


def add_surgery_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("vocabulary")
    group.add_argument("--model", help="a Hub id or a folder")
    group.add_argument("--old", **MANY, metavar="PAIR=D", help="a sample of a pair the model has, as en-de=data/train")
    group.add_argument("--new", **MANY, metavar="PAIR=D", help="a pair to add, as en-ru=data/train")
    group.add_argument(
        "--strategy",
        choices=("guarded", "entropy", "frequency", "adapted", "unadapted", "expansion", "oracle"),
        help="guarded by default; entropy is the paper's rule, and the rest are its comparisons",
    )
    group.add_argument("--max-swaps", type=int, metavar="N", help="add at most N pieces")
    group.add_argument("--new-vocab-size", type=int, metavar="N", help="choose among N pieces of the new languages")
    group.add_argument("--init", choices=("spelling", "gaussian"), help="how new rows start; spelling by default")
    group.add_argument(
        "--language-code", **MANY, metavar="LANG=CODE", help="the M2M100, NLLB or mBART code that a new language takes"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_surgery_arguments(parser)
    parser.add_argument("--output-dir", help="a new folder for the model, its tokenizer and the report")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same model")
    add_reading_arguments(parser)


def assignments(items: Sequence[str] | None, flag: str, example: str) -> dict[str, str]:
    """The NAME=VALUE words of one flag."""
    found: dict[str, str] = {}
    for item in items or []:
        name, _, value = item.partition("=")
        if not name or not value:
            raise HfKaError(f"{flag} {item} has no name and value. Write it as {flag} {example}.")
        if name in found:
            raise HfKaError(f"{flag} names {name} twice. Give it once.")
        found[name] = value
    return found


def surgery_options(options: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `substitute_vocabulary` that the user set, apart from the corpora, folder and seed."""
    given = {name: getattr(options, name) for name in ("strategy", "max_swaps", "new_vocab_size", "init")}
    given["language_codes"] = assignments(options.language_code, "--language-code", "kl=zu") or None
    return {name: value for name, value in given.items() if value is not None}


def run(options: argparse.Namespace) -> int:
    if missing := [name for name in ("model", "new", "output_dir") if not getattr(options, name)]:
        flags = ", ".join("--" + name.replace("_", "-") for name in missing)
        raise HfKaError(f"Missing {flags}. Try: hf-ka evs --model MODEL --new en-ru=data/train --output-dir OUT")
    specs = {role: assignments(getattr(options, role), f"--{role}", "en-de=data/train") for role in ("old", "new")}
    settings = surgery_options(options)

    from hf_ka.languages import split_pair
    from hf_ka.models.locating import locate
    from hf_ka.tokenization.request import check_request
    from hf_ka.tokenization.substitution import substitute_vocabulary

    checked = {name: value for name, value in settings.items() if name != "language_codes"}
    check_request(specs["old"], specs["new"], output_dir=options.output_dir, **checked)
    locate(options.model)
    old, new = (
        {pair: read_corpus(spec, *split_pair(pair), options) for pair, spec in specs[role].items()}
        for role in ("old", "new")
    )
    *_, report = substitute_vocabulary(
        options.model, old=old, new=new, output_dir=options.output_dir, seed=options.seed, **settings
    )
    print(f"{report}\n\nSaved in {options.output_dir}. The model has yet to be trained on the new pairs.")
    return 0
