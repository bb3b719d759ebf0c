"""`hf-ka rollback`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run folder.")
    parser.add_argument(
        "--to", type=int, required=True, metavar="N", help="The number of a stage that was kept. 0 is the start."
    )
    parser.epilog = "No student is deleted, so a rollback to a later stage undoes this one."


def run(options: argparse.Namespace) -> int:
    from hf_ka.workflows.rollback import rollback

    history = rollback(options.run, options.to)
    print(f"{history}\n\n{Path(options.run) / 'model'} is the student of stage {history.best.index}.")
    return 0
