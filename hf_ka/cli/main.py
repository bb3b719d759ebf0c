"""Parse the command line, run one command, and turn a user's mistake into one message."""

import argparse
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import NoReturn, TextIO, cast

from hf_ka.cli.help_layout import command_help, overview_help
from hf_ka.cli.help_pages import OVERVIEW, PAGES
from hf_ka.errors import HfKaError
from hf_ka.terminal import PrintableStream, printable_lines
from hf_ka.version import __version__

# Each is a module here with add_arguments(parser) and run(options) -> exit status, and perhaps with
# INTERRUPTED, its own words for Ctrl-C. Each also has a page in help_pages.py.
COMMANDS = {
    "demo": "See the whole story on real text, with no files of yours.",
    "accumulate": "Improve your model with your text and with teacher models.",
    "screen": "Rank teachers by what they could add, without training.",
    "evs": "Add languages to a model's vocabulary, without training.",
    "extend": "Add languages, then train on old and new pairs.",
    "evaluate": "Score a model with BLEU and chrF.",
    "compare": "Score two models side by side, and show what changed.",
    "rollback": "Go back to the model of an earlier stage of a run.",
    "translate": "Translate lines of text or a PO catalog.",
    "push": "Publish a run or a model on the Hub.",
    "inspect": "Show how a corpus is read.",
}


class _Parser(argparse.ArgumentParser):
    command: str | None = None  # None for `hf-ka` itself

    def format_usage(self) -> str:
        page = PAGES[self.command] if self.command else OVERVIEW
        return f"usage: {self.prog} {page.usage}\n"

    def format_help(self) -> str:
        if self.command:
            return command_help(self, PAGES[self.command])
        return overview_help(self, OVERVIEW, COMMANDS)

    def error(self, message: str) -> NoReturn:
        super().error(printable_lines(message))


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="hf-ka")
    parser.add_argument("--version", action="version", version=f"hf-ka {__version__}")

    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = commands.add_parser(name, allow_abbrev=False, add_help=False)
        command.command = name
        command.add_argument("-h", "--help", action="help", help="Show this help.")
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
