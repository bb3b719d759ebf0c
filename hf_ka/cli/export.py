"""`hf-ka export`"""

import argparse
from contextlib import suppress

from hf_ka.cli.decoding import add_decoding_arguments, add_direction
from hf_ka.cli.flags import MANY
from hf_ka.cli.reading import add_reading_arguments
from hf_ka.cli.training import corpora
from hf_ka.errors import HfKaError

INTERRUPTED = "Nothing was written."

_DESCRIPTION = """\
Convert a model for CTranslate2, and measure its size, speed and score against
the original. An export that loses more than the tolerance is not written.

example:
  hf-ka export run --output-dir run-int8 --quantization int8"""
_QUANTIZATIONS = ("float32", "int8", "int8_float16", "int8_bfloat16", "int16", "float16", "bfloat16")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL --output-dir DIR [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    main.add_argument("model", metavar="MODEL", help="A run folder, a model's folder or a Hub id.")
    main.add_argument("--output-dir", required=True, metavar="DIR", help="The new CTranslate2 folder.")
    main.add_argument(
        "--quantization",
        choices=_QUANTIZATIONS,
        default="float32",
        metavar="NAME",
        help=f"How the weights are stored: {', '.join(_QUANTIZATIONS)}. int8 takes a quarter of the room, and is the "
        "fastest on a CPU. Default: float32.",
    )
    main.add_argument(
        "--test",
        **MANY,
        metavar="CORPUS",
        help="The pairs to score both models on. For several language pairs, write each as en-de=CORPUS. Default: the "
        "text that a run holds out. Without any, their outputs are compared on made-up sources.",
    )
    main.add_argument(
        "--tolerance", type=float, metavar="X", help="The most points that a set may lose. Default: the run's, or 0.5."
    )
    add_direction(main)

    add_decoding_arguments(parser)
    add_reading_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from hf_ka.history.checksums import run_of
    from hf_ka.languages import pair_of, split_pair
    from hf_ka.models.codec import Markers
    from hf_ka.run.glossaries import remembered_terms
    from hf_ka.translation.translator import choose_pair, load_on_device
    from hf_ka.workflows.export import ExportSettings, export, held_out_text

    model, tokenizer = load_on_device(options.model, None, options.trust_remote_code)
    pair = None
    if options.source_lang or options.target_lang:
        pair = choose_pair(model, tokenizer, options.source_lang, options.target_lang)
    with suppress(HfKaError):  # PAIR=D may tell
        options.source_lang, options.target_lang = split_pair(pair or choose_pair(model, tokenizer, None, None))

    markers = Markers(options.prefix, options.source_code, options.target_code)
    settings = ExportSettings(
        options.quantization, options.tolerance, options.num_beams, options.max_length, pair, markers
    )
    tests = corpora(options, "test", role="test") or held_out_text(options.model, pair)
    check = export(model, tokenizer, options.output_dir, tests, settings)
    print(f"{check}\n")
    folder = run_of(options.model)
    if folder is not None and any(remembered_terms(folder, pair_of(name)) for name in tests):
        print("The export has no glossary, and CTranslate2 cannot be steered to terms. It will miss more than the run.")
    print(f"Model: {options.output_dir}")
    return 0
