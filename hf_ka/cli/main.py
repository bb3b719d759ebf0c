"""Parse the command line, run one command, and turn a user's mistake into one message."""

import argparse
import io
import logging
import os
import sys
import textwrap
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import NoReturn, TextIO, cast

from hf_ka.errors import HfKaError
from hf_ka.terminal import PrintableStream, printable_lines
from hf_ka.version import __version__

# Each is a module here with add_arguments(parser) and run(options) -> exit status, and perhaps with
# INTERRUPTED, its own words for Ctrl-C.
COMMANDS = {
    "demo": "See the whole story on real text, with no files of yours.",
    "accumulate": "Improve your model with your text and with teacher models.",
    "screen": "Rank teachers by what they could add, without training.",
    "evs": "Add languages to a model's vocabulary, without training.",
    "extend": "Add languages, then train on old and new pairs.",
    "shrink": "Make a model smaller and faster for your kind of text.",
    "export": "Convert a model for CTranslate2, and check the result.",
    "evaluate": "Score a model with BLEU and chrF.",
    "compare": "Score two models side by side, and show what changed.",
    "rollback": "Go back to the model of an earlier stage of a run.",
    "forget": "Delete a remembered set's text from a run.",
    "translate": "Translate lines of text or a PO catalog.",
    "push": "Publish a run or a model on the Hub.",
    "inspect": "Show how a corpus is read.",
}

_DESCRIPTION = """\
Keep improving a translation model that you already have.

example:
  hf-ka accumulate --student google-t5/t5-small --teacher google-t5/t5-base \\
    --train data/train --dev data/dev --source-lang en --target-lang de \\
    --output-dir run"""


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def _split_lines(self, text: str, width: int) -> list[str]:
        """argparse would break a line inside what must be typed whole, such as en-de or --dry-run."""
        return textwrap.wrap(text, width, break_on_hyphens=False)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable_lines(message))


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="hf-ka",
        description=_DESCRIPTION,
        epilog="`hf-ka COMMAND --help` gives an example of a command, and all its flags.",
        formatter_class=_Formatter,
    )
    parser.add_argument("--version", action="version", version=f"hf-ka {__version__}")

    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, allow_abbrev=False, add_help=False, formatter_class=_Formatter
        )
        # Unlisted, since argparse would put it above the main flags.
        command.add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)
        if name in argv[:1]:
            import_module(f"hf_ka.cli.{name}").add_arguments(command)

    options, rest = parser.parse_known_args([_with_dashes(word) for word in argv])
    # A command that sets the default `trainer_flags` takes the Trainer's flags too.
    if rest and not hasattr(options, "trainer_flags"):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.trainer_flags = rest
    return options


def _with_dashes(word: str) -> str:
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def _show_messages() -> None:
    logger = logging.getLogger("hf_ka")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler(PrintableStream(sys.stderr)))
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")


def _write_utf8() -> None:
    """Redirected output on Windows would take the ANSI code page, which lacks most of the world's letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def main(argv: Sequence[str] | None = None) -> int:
    _write_utf8()
    options = _parse(sys.argv[1:] if argv is None else argv)
    _show_messages()
    command = import_module(f"hf_ka.cli.{options.command}")

    try:
        # Whatever a command prints may quote a name or a sentence of the user's.
        with redirect_stdout(cast(TextIO, PrintableStream(sys.stdout))):
            return command.run(options)
    except BrokenPipeError:
        return 0
    except (HfKaError, OSError) as error:
        print(printable_lines(f"hf-ka: error: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        advice = getattr(command, "INTERRUPTED", "A run goes on where it stopped if you repeat the command.")
        print(f"\nhf-ka: interrupted. {advice}", file=sys.stderr)
        return 130
