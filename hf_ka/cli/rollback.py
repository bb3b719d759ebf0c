"""`hf-ka rollback`"""

import argparse
from pathlib import Path

_DESCRIPTION = """\
Make the student of an earlier stage the run's model again. No student is
deleted, so a rollback to a later stage undoes this one.

example:
  hf-ka rollback run --to 0"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN --to N"
    parser.description = _DESCRIPTION

    flags = parser.add_argument_group("flags")
    flags.add_argument("run", metavar="RUN", help="A run folder.")
    flags.add_argument(
        "--to", type=int, required=True, metavar="N", help="The number of a stage that was kept. 0 is the start."
    )


def run(options: argparse.Namespace) -> int:
    from hf_ka.workflows.rollback import rollback

    history = rollback(options.run, options.to)
    print(f"{history}\n\n{Path(options.run) / 'model'} is the student of stage {history.best.index}.")
    return 0
