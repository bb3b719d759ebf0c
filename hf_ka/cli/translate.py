"""`hf-ka translate`"""

import argparse
import io
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from hf_ka.cli.decoding import add_decoding_arguments, add_direction, add_glossary, add_model, codec_from_flags
from hf_ka.errors import HfKaError
from hf_ka.terminal import get_logger

if TYPE_CHECKING:
    from hf_ka.translation.documents import FileLines, StreamLines
    from hf_ka.translation.doubts import DoubtLog
    from hf_ka.translation.translator import TextTranslator

logger = get_logger(__name__)

INTERRUPTED = "What was translated has been written."
_LINES_LEFT_BLANK = 3  # an exit status
_SECONDS_UNSAVED = 30  # of work on an XLIFF file, which is written whole each time

_DESCRIPTION = """\
Translate lines, a PO catalog or XLIFF, and keep their placeholders and tags.

example:
  hf-ka translate --model google-t5/t5-small data/test.en \\
    --source-lang en --target-lang de"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --model MODEL [FILE] [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    main.add_argument("file", nargs="?", metavar="FILE", help="Lines, a PO catalog or XLIFF. Default: standard input.")
    add_model(main)
    add_direction(main)
    add_glossary(main, "Default: the one that a run folder remembers.")
    main.add_argument("--output", metavar="FILE", help="Where to write. Default: standard output.")
    main.add_argument(
        "--doubts", metavar="FILE", help="Write each line's confidence, and the reasons to doubt it, as JSON Lines."
    )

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
        "--data-format", choices=["text", "po", "xliff"], help="Default: worked out from its name and first lines."
    )
    reading.add_argument("--encoding", metavar="NAME", help="Such as cp1252. Default: worked out from the input.")


def run(options: argparse.Namespace) -> int:
    from hf_ka.translation.catalog import Catalog
    from hf_ka.translation.documents import (
        CATALOG,
        XLIFF,
        format_by_name,
        format_by_opening,
        read_opening,
        read_whole,
        translate_lines,
        without_damage,
    )
    from hf_ka.translation.doubts import Doubt, Problem

    path = _input_path(options)
    name = str(path or "The input")
    kind = options.data_format or (format_by_name(path) if path else None)
    _check_doubts_file(options, path)

    translator = _load_translator(options)
    source_lang, target_lang = translator.direction.source_lang, translator.direction.target_lang

    if kind != XLIFF or path is None or not path.is_file():
        blocks = _open_input(path, options.encoding, source_lang).blocks(translator.block_size)
        opening = read_opening(blocks, translator.block_size)
        blocks = chain([opening], blocks)
        kind = kind or format_by_opening(opening, name)

    if kind == XLIFF:
        if path and path.is_file():
            text = read_whole(path, options.encoding, [source_lang, target_lang])
        else:
            text = without_damage("".join(line + "\n" for line in chain.from_iterable(blocks)), name)
        _translate_xliff(text, name, translator, options)
        return 0

    catalog = Catalog(chain.from_iterable(blocks), name, target_lang) if kind == CATALOG else None
    with _doubt_log(options.doubts, "line") as doubts, _open_output(options.output, path) as out:
        try:
            if catalog:
                _write(catalog.translate(translator, doubts), out)
            else:
                _write(translate_lines(blocks, translator, doubts), out)
        finally:
            if catalog:
                _write([catalog.remaining_lines()], out)

    return _LINES_LEFT_BLANK if Doubt(Problem.BAD_BYTES) in doubts.names else 0


def _load_translator(options: argparse.Namespace) -> "TextTranslator":
    from hf_ka.translation.translator import TextTranslator, load_on_device
    from hf_ka.workflows.translate import beams_for, glossaries_for

    model, tokenizer = load_on_device(options.model, None, options.trust_remote_code)
    codec = codec_from_flags(model, tokenizer, options)
    glossary = glossaries_for(options.glossary, [codec.direction.pair], options.model).get(codec.direction.pair)
    return TextTranslator(
        model,
        codec,
        split=options.split,
        num_beams=beams_for(model, options.num_beams),
        max_length=options.max_length,
        glossary=glossary,
    )


def _translate_xliff(text: str, name: str, translator: "TextTranslator", options: argparse.Namespace) -> None:
    """A file is valid at any time. A pipe gets the document once, at the end or at Ctrl-C."""
    from hf_ka.progress import progress
    from hf_ka.translation.documents import replace_whole
    from hf_ka.translation.xliff import XliffJob

    job = XliffJob(text, name, translator.direction.source_lang, translator.direction.target_lang)
    output = Path(options.output).expanduser() if options.output else None
    if output and output.is_file():
        job = job.resumed_from(output.read_bytes().decode(errors="replace"), str(output))
    if job.is_resumed:
        logger.warning("Going on with an unfinished translation: %d units are left.", job.units_left)
    elif not job.units_left:
        logger.warning("%s has no empty target that may be filled in.", name)

    file = output if output and (output.is_file() or not output.exists()) else None
    with (
        _doubt_log(options.doubts, "unit", append=job.is_resumed) as doubts,
        progress(desc="Translated", total=job.units_left, unit="unit") as bar,
    ):
        saved = -math.inf
        try:
            for count in job.translate(translator, doubts):
                bar.update(count)
                if file and time.monotonic() - saved > _SECONDS_UNSAVED:
                    replace_whole(file, job.text())
                    saved = time.monotonic()
        finally:
            if file:
                replace_whole(file, job.text())
            else:
                with _open_output(options.output, None) as out:
                    out.write(job.text().replace("\r\n", "\n"))  # standard output takes no control characters


@contextmanager
def _doubt_log(name: str | None, unit: str, append: bool = False) -> Iterator["DoubtLog"]:
    """It warns at the end, also after Ctrl-C."""
    from hf_ka.translation.doubts import DoubtLog, open_records

    with open_records(name, append) if name else nullcontext() as file:
        doubts = DoubtLog(unit, file)
        try:
            yield doubts
        finally:
            doubts.warn()


def _check_doubts_file(options: argparse.Namespace, source: Path | None) -> None:
    if not options.doubts:
        return
    path = Path(options.doubts).expanduser()
    others = [Path(name).expanduser().resolve() for name in (options.output, options.glossary) if name]
    status = _status_of(source)
    if path.resolve() in others or (path.is_file() and status and os.path.samestat(path.stat(), status)):
        raise HfKaError(
            f"--doubts {options.doubts} would overwrite the input, the glossary or the output. Name another file."
        )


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
