"""`hf-ka forget`"""

import argparse

from hf_ka.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run folder.")
    parser.add_argument(
        "name", metavar="NAME", help="A domain or set as the report names it, such as en-de/legal, or glossary."
    )
    parser.epilog = "This does not untrain the model. To undo a round's training, use `hf-ka rollback`."


def run(options: argparse.Namespace) -> int:
    from hf_ka.workflows.forget import forget

    forget(options.run, options.name)
    print(printable(f"The text of {options.name} is deleted from the run, and no later round will protect it."))
    print("The model still has what it learned from that text.")
    return 0
