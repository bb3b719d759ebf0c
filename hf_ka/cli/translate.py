"""`hf-ka translate`"""

import argparse
import io
import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from hf_ka.cli.decoding import add_decoding_arguments, add_direction, add_glossary, add_model, codec_from_flags
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from hf_ka.translation.documents import FileLines, StreamLines

INTERRUPTED = "What was translated has been written."
_LINES_LEFT_BLANK = 3  # an exit status

_DESCRIPTION = """\
Translate lines of text or a PO catalog, and keep its placeholders and tags.

example:
  hf-ka translate --model google-t5/t5-small data/test.en \\
    --source-lang en --target-lang de"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --model MODEL [FILE] [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    main.add_argument("file", nargs="?", metavar="FILE", help="Lines of text or a PO catalog. Default: standard input.")
    add_model(main)
    add_direction(main)
    add_glossary(main, "Default: the one that a run folder remembers.")
    main.add_argument("--output", metavar="FILE", help="Where to write. Default: standard output.")

    decoding = add_decoding_arguments(parser)
    decoding.add_argument(
        "--no-split",
        dest="split",
        action="store_false",
        help="Translate each line whole. By default it is split into sentences.",
    )

    reading = parser.add_argument_group("reading the input")
    reading.add_argument("--input", metavar="FILE", help="Another way to name FILE.")
    reading.add_argument(
        "--data-format", choices=["text", "po"], help="Default: worked out from its name and first lines."
    )
    reading.add_argument("--encoding", metavar="NAME", help="Such as cp1252. Default: worked out from the input.")


def run(options: argparse.Namespace) -> int:
    from hf_ka.translation.catalog import Catalog
    from hf_ka.translation.documents import CATALOG, format_by_name, format_by_opening, read_opening, translate_lines
    from hf_ka.translation.doubts import Doubt, DoubtLog, Problem
    from hf_ka.translation.translator import TextTranslator, load_on_device
    from hf_ka.workflows.translate import beams_for, glossaries_for

    path = _input_path(options)
    name = str(path or "The input")
    named_format = options.data_format or (format_by_name(path) if path else None)

    model, tokenizer = load_on_device(options.model, None, options.trust_remote_code)
    codec = codec_from_flags(model, tokenizer, options)
    glossary = glossaries_for(options.glossary, [codec.direction.pair], options.model).get(codec.direction.pair)
    lines = _open_input(path, options.encoding, codec.direction.source_lang)
    translator = TextTranslator(
        model,
        codec,
        split=options.split,
        num_beams=beams_for(model, options.num_beams),
        max_length=options.max_length,
        glossary=glossary,
    )

    blocks = lines.blocks(translator.block_size)
    opening = read_opening(blocks, translator.block_size)
    blocks = chain([opening], blocks)

    catalog = None
    if (named_format or format_by_opening(opening, name)) == CATALOG:
        catalog = Catalog(chain.from_iterable(blocks), name, codec.direction.target_lang)

    doubts = DoubtLog("line")
    with _open_output(options.output, path) as out:
        try:
            if catalog:
                _write(catalog.translate(translator, doubts), out)
            else:
                _write(translate_lines(blocks, translator, doubts), out)
        finally:
            if catalog:
                _write([catalog.remaining_lines()], out)
            doubts.warn(translator.at_limit)

    return _LINES_LEFT_BLANK if Doubt(Problem.BAD_BYTES) in doubts.numbers else 0


def _input_path(options: argparse.Namespace) -> Path | None:
    """None for standard input."""
    if options.file and options.input:
        raise HfKaError(f"Both {options.file} and --input {options.input} are given. Translate one file at a time.")

    name = options.file or options.input or "-"
    if name == "-":
        return None

    path = Path(name).expanduser()
    if not path.exists() or path.is_dir():
        raise HfKaError(f"There is no file {name}. Check the path.")
    return path


def _open_input(path: Path | None, encoding: str | None, lang: str) -> "FileLines | StreamLines":
    from hf_ka.translation.documents import FileLines, StreamLines

    if path is None:
        # Python aborts at exit if a thread still waits on the buffered stream.
        return StreamLines(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), encoding, lang)
    if path.is_file():
        return FileLines(path, encoding, lang)
    return StreamLines(path, encoding, lang)


def _open_output(name: str | None, source: Path | None) -> AbstractContextManager[TextIO]:
    from hf_ka.translation.documents import open_output

    if name:
        return open_output(Path(name).expanduser(), _status_of(source))
    return nullcontext(sys.stdout)


def _status_of(source: Path | None) -> os.stat_result | None:
    """Standard input may be a file too, as in `--output notes.txt < notes.txt`."""
    try:
        return source.stat() if source else os.fstat(sys.stdin.fileno())
    except io.UnsupportedOperation:  # a stream in memory
        return None


def _write(blocks: Iterable[list[str]], out: TextIO) -> None:
    """Each block goes out as soon as it is done."""
    from hf_ka.progress import progress

    with progress(desc="Written", unit=" lines") as bar:
        for block in blocks:
            out.write("".join(line + "\n" for line in block))
            out.flush()
            if not out.isatty():
                bar.update(len(block))
