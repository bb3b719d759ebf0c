"""What `evaluate` and `translate` share: a model, its direction, and how to decode."""

import argparse
from typing import TYPE_CHECKING

from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from hf_ka.models.codec import Codec


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="a Hub id, a model's folder or a run folder")
    parser.add_argument("--source-lang", help="needed unless the model knows one direction only")
    parser.add_argument("--target-lang")
    parser.add_argument("--prefix", help="text before each source; by default the family's rule")
    parser.add_argument("--source-code", help="the tokenizer's language code, where several would fit")
    parser.add_argument("--target-code")
    parser.add_argument("--num-beams", "--generation-num-beams", type=_positive, default=1, help="1 is greedy [1]")
    parser.add_argument("--max-length", "--generation-max-length", type=_positive, help="tokens an output, at most")
    parser.add_argument("--trust-remote-code", action="store_true", help="let the checkpoint run its own code")


def load(options: argparse.Namespace) -> tuple["PreTrainedModel", "Codec"]:
    """The model on its device, and its codec for the direction."""
    from accelerate import PartialState

    from hf_ka.models.loading import model_and_tokenizer
    from hf_ka.models.markers import Markers, codec_for

    model, tokenizer = model_and_tokenizer(options.model, None, options.trust_remote_code)
    pair = _pair(model, tokenizer, options.source_lang, options.target_lang)
    markers = Markers(options.prefix, options.source_code, options.target_code)
    return model.to(PartialState().device), codec_for(model.config, tokenizer, pair, markers)


def _pair(
    model: "PreTrainedModel", tokenizer: "PreTrainedTokenizerBase", source_lang: str | None, target_lang: str | None
) -> str:
    """The languages that were given. The model fills in the rest, if only one of its directions fits."""
    from hf_ka.history.origin import origin_of
    from hf_ka.languages import pair_name

    recorded = origin_of(model).history.directions.values()
    known = [(direction["source_lang"], direction["target_lang"]) for direction in recorded]
    if not known:
        known = [(getattr(tokenizer, "source_lang", ""), getattr(tokenizer, "target_lang", ""))]

    fitting = [
        (source, target) for source, target in known if source_lang in (None, source) and target_lang in (None, target)
    ]
    if len(fitting) == 1:
        source_lang, target_lang = fitting[0]

    if not source_lang or not target_lang:
        raise HfKaError("The direction is unknown. Give --source-lang and --target-lang, such as en and de.")
    return pair_name(source_lang, target_lang)
