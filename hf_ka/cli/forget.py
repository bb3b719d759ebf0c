"""`hf-ka forget`"""

import argparse

from hf_ka.terminal import printable

_DESCRIPTION = """\
Delete a remembered set's text from a run, and stop protecting it. This does
not untrain the model: to undo a round's training, use `hf-ka rollback`.

example:
  hf-ka forget run en-de/legal"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN NAME"
    parser.description = _DESCRIPTION

    flags = parser.add_argument_group("flags")
    flags.add_argument("run", metavar="RUN", help="A run folder.")
    flags.add_argument(
        "name", metavar="NAME", help="A domain or set as the report names it, such as en-de/legal, or glossary."
    )


def run(options: argparse.Namespace) -> int:
    from hf_ka.workflows.forget import forget

    forget(options.run, options.name)
    print(printable(f"The text of {options.name} is deleted from the run, and no later round will protect it."))
    print("The model still has what it learned from that text.")
    return 0
