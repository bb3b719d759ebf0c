"""`hf-ka translate`"""

import argparse
import logging
import sys
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, TextIO

from hf_ka.cli.decoding import add_model_arguments, load
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from hf_ka.models.codec import Codec

logger = logging.getLogger(__name__)
_BLOCK_LINES = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("file", nargs="?", help="one sentence a line; standard input if absent")
    parser.add_argument("--input", metavar="FILE", help="the same as `file`")
    parser.add_argument("--output", metavar="FILE", help="in place of standard output")
    parser.add_argument("--encoding", metavar="NAME", help="of the input, such as cp1252")


def _translate_all(
    model: "PreTrainedModel", codec: "Codec", lines: Iterator[str], out: TextIO, options: argparse.Namespace
) -> None:
    """A line out for every line in, blank for blank, so that the two files stay aligned."""
    from hf_ka.models.decoding import generation_limit, translate

    at_limit = 0
    while True:
        block = [line.strip() for line in islice(lines, _BLOCK_LINES)]
        if not block:
            break

        texts = [line for line in block if line]
        longest = max(map(len, codec.encode_sources(texts)), default=0)
        limit = generation_limit(model, options.max_length, longest)
        result = translate(model, codec, texts, num_beams=options.num_beams, max_length=limit)
        at_limit += result.at_limit

        outputs = iter(result.texts)
        for line in block:
            output = next(outputs) if line else ""
            out.write(" ".join(output.splitlines()) + "\n")
        out.flush()

    if at_limit:
        logger.warning("%d translations reached the length limit. --max-length raises it.", at_limit)


def run(options: argparse.Namespace) -> int:
    from pathlib import Path

    from hf_ka.data.text import read_lines
    from hf_ka.files import atomic

    source = options.file or options.input or "-"
    if source != "-" and not Path(source).expanduser().exists():
        raise HfKaError(f"There is no file {source}. Check the path.")
    model, codec = load(options)

    text = sys.stdin.buffer if source == "-" else source
    lines = iter(read_lines(text, options.encoding, lang=codec.direction.source_lang))
    if options.output:
        with atomic(options.output) as draft, open(draft, "w", encoding="utf-8", newline="\n") as file:
            _translate_all(model, codec, lines, file, options)
    else:
        _translate_all(model, codec, lines, sys.stdout, options)
    return 0
