"""What the commands that train share: the student, its teachers, its corpora, and how a run ends."""

import argparse
import os
from typing import TYPE_CHECKING

from hf_ka.cli.reading import MANY, read_corpus
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from datasets import Dataset

    from hf_ka.workflows.result import Result

PARTLY_FAILED = 3  # an exit status
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class _TeacherOption(argparse.Action):
    """Turns the teacher before it into a mapping of `Teacher`'s arguments."""

    def __call__(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, values: object, flag: str | None = None
    ) -> None:
        name, equals, text = str(values).partition("=")
        if not options.teacher or not equals:
            parser.error("--teacher-option takes NAME=VALUE, after the --teacher that it is for")

        name = name.replace("-", "_")
        value: str | bool = text
        if name in ("shuffle", "trust_remote_code"):
            value = _BOOLEANS.get(text.lower(), text)  # `Teacher` refuses any other

        teacher = options.teacher[-1]
        arguments = teacher if isinstance(teacher, dict) else {"model": teacher}
        options.teacher[-1] = {**arguments, name: value}


def add_student_and_teachers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--student", help="a Hub id or a folder")
    parser.add_argument("--teacher", **MANY, help="a Hub id, a folder or a file of translations; repeat for more")
    parser.add_argument(
        "--teacher-option",
        action=_TeacherOption,
        metavar="NAME=VALUE",
        help="for the teacher before it: revision, prefix, pairs, prompt, source_code, target_code, name or shuffle",
    )
    parser.add_argument("--train", **MANY, metavar="D", help="a corpus; or PAIR=D, once for each of several pairs")
    parser.add_argument("--dev", **MANY, metavar="D", help="likewise; held out from --train if absent")


def corpora(options: argparse.Namespace, flag: str, role: str) -> "dict[str, Dataset]":
    """The corpora of one flag, by pair. `role` is train, dev or test, and picks the split of a dataset."""
    from hf_ka.languages import split_pair

    found = {}
    for spec in getattr(options, flag) or []:
        pair, path = pair_and_path(str(spec), options)
        if pair in found:
            raise HfKaError(f"--{flag} names {pair} twice. Join the corpora into one.")
        found[pair] = read_corpus(path, *split_pair(pair), options, role)
    return found


def pair_and_path(spec: str, options: argparse.Namespace) -> tuple[str, str]:
    """From `PAIR=D`, or from a bare `D` in the run's languages."""
    from hf_ka.languages import pair_name

    pair, equals, path = spec.partition("=")
    if equals and not os.path.exists(spec) and "/" not in pair:
        return pair, path

    if getattr(options, "source_lang", None) and options.target_lang:
        return pair_name(options.source_lang, options.target_lang), spec
    other_way = ", or give --source-lang and --target-lang" if hasattr(options, "source_lang") else ""
    raise HfKaError(f"Which languages is {spec} in? Write it as en-de={spec}{other_way}.")


def conclude(result: "Result") -> int:
    """Print the table, and give the exit status."""
    from hf_ka.history.stage import Status

    if os.environ.get("RANK", "0") == "0":
        print(f"\n{result.history}\n")
        print(f"Model: {result.output_dir / 'model'}")
        print(f"Report: {result.output_dir / 'report.html'}")

    # A failure that a later stage made good no longer counts.
    latest = {stage.label: stage.status for stage in result.history.stages}
    if Status.FAILED in latest.values() or result.upload_error:
        return PARTLY_FAILED
    return 0
