"""What `evaluate` and `translate` share: a model, its direction, and how to decode."""

import argparse
from typing import TYPE_CHECKING, Any

from hf_ka.errors import HfKaError

if TYPE_CHECKING:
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


def load(options: argparse.Namespace) -> tuple[Any, "Codec"]:
    from accelerate import PartialState

    from hf_ka.history.origin import origin_of
    from hf_ka.languages import pair_name
    from hf_ka.models.loading import model_and_tokenizer
    from hf_ka.trainers.corpus import student_codec
    from hf_ka.trainers.options import KAOptions

    model, tokenizer = model_and_tokenizer(options.model, None, options.trust_remote_code)
    known = [(d["source_lang"], d["target_lang"]) for d in origin_of(model).history.directions.values()]
    known = known or [(getattr(tokenizer, "source_lang", None), getattr(tokenizer, "target_lang", None))]
    fitting = [(s, t) for s, t in known if options.source_lang in (None, s) and options.target_lang in (None, t)]
    source, target = fitting[0] if len(fitting) == 1 else (options.source_lang, options.target_lang)
    if not source or not target:
        raise HfKaError("The direction is unknown. Give --source-lang and --target-lang, such as en and de.")
    marks = KAOptions(prefix=options.prefix, source_code=options.source_code, target_code=options.target_code)
    return model.to(PartialState().device), student_codec(model.config, tokenizer, pair_name(source, target), marks)
