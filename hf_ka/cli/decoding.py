"""What `translate`, `evaluate` and `compare` share: a model, its direction, and how to decode."""

import argparse
from typing import TYPE_CHECKING

from hf_ka.cli.flags import Group
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from hf_ka.evaluation.eval_set import EvalSet
    from hf_ka.models.codec import Codec


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


class _Once(argparse.Action):
    """argparse would let the last of two models win, without a word."""

    def __call__(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, values: object, flag: str | None = None
    ) -> None:
        if getattr(options, self.dest) is not None:
            other_way = "`hf-ka compare` sets two side by side" if self.dest == "model" else "put all terms in one file"
            parser.error(f"{flag} is given twice. Name one {self.dest}; {other_way}")
        setattr(options, self.dest, values)


def add_model(group: Group) -> None:
    group.add_argument("--model", action=_Once, required=True, help="A Hub id, a model's folder or a run folder.")


def add_direction(group: Group) -> None:
    group.add_argument(
        "--source-lang",
        metavar="LANG",
        help="The language to translate from, such as en. Default: the model's, if it has one direction only.",
    )
    group.add_argument(
        "--target-lang", metavar="LANG", help="The language to translate into, such as de. Default: likewise."
    )


def add_glossary(group: Group, purpose: str) -> None:
    group.add_argument(
        "--glossary",
        action=_Once,
        metavar="FILE",
        help=f"A table of terms and their translations, or TBX. A term with no translation is left as it is. {purpose}",
    )


def add_decoding_arguments(parser: argparse.ArgumentParser) -> Group:
    """Add the group of flags that say how the model is run, and return it."""
    decoding = parser.add_argument_group("running the model")
    decoding.add_argument(
        "--num-beams",
        type=_positive,
        metavar="N",
        help="The width of the beam search; 1 is greedy. Default: the model's own.",
    )
    decoding.add_argument(
        "--max-length",
        type=_positive,
        metavar="N",
        help="The most tokens in a translation. Default: the model's own limit or 128, and more for long text.",
    )
    decoding.add_argument(
        "--prefix", metavar="TEXT", help="Text before each source. Default: what the model expects, such as T5's task."
    )
    decoding.add_argument(
        "--source-code", metavar="CODE", help="The tokenizer's code for the source language. Default: the likeliest."
    )
    decoding.add_argument(
        "--target-code",
        metavar="CODE",
        help="Its code for the target language, such as zho_Hant. Default: the likeliest.",
    )
    decoding.add_argument("--trust-remote-code", action="store_true", help="Let the model run code that comes with it.")
    return decoding


def codec_from_flags(
    model: "PreTrainedModel", tokenizer: "PreTrainedTokenizerBase", options: argparse.Namespace, pair: str | None = None
) -> "Codec":
    """The codec for `pair`, or else for the direction that the flags and the model agree on."""
    from hf_ka.models.codec import Markers, codec_for
    from hf_ka.translation.translator import choose_pair

    pair = pair or choose_pair(model, tokenizer, options.source_lang, options.target_lang)
    return codec_for(model.config, tokenizer, pair, Markers(options.prefix, options.source_code, options.target_code))


def refuse_endless_sources(test: "EvalSet", name: str) -> None:
    """A cut source would be scored as if it were whole, and an uncut one may not fit in memory."""
    from hf_ka.models.codec import longest_side

    for row, tokens in test.long_pairs().items():
        raise HfKaError(
            f"Pair {row + 1} of {name} has a side of {tokens:,} tokens, and at most "
            f"{longest_side(test.codec.config):,} can be scored. Put one sentence on a line."
        )
