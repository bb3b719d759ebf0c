"""`hf-ka push`: publish a run or a model on the Hub."""

import argparse

_DESCRIPTION = """\
Publish a run or a model on the Hugging Face Hub. Log in first with
`hf auth login`, or set HF_TOKEN. Repeating it uploads only what is missing.

example:
  hf-ka push run you/your-model"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FOLDER USER/MODEL [FLAGS]"
    parser.description = _DESCRIPTION

    flags = parser.add_argument_group("flags")
    flags.add_argument("folder", metavar="FOLDER", help="A run folder, or a model's folder such as `hf-ka evs` writes.")
    flags.add_argument("repo_id", metavar="USER/MODEL", help="The repository, which is created if need be.")
    visibility = flags.add_mutually_exclusive_group()
    visibility.add_argument(
        "--public",
        dest="private",
        action="store_false",
        default=None,
        help="Make a new repository public. By default it is private.",
    )
    visibility.add_argument(
        "--private", action="store_true", default=None, help="Refuse a repository that exists and is public."
    )
    flags.add_argument("--force", action="store_true", help="Push the model even if its verdict is worse.")
    flags.add_argument("--revision", metavar="BRANCH", help="The branch, created if need be. Default: main.")
    flags.add_argument("--commit-message", metavar="TEXT", help="The commits' message. Default: each stage's own.")


def run(options: argparse.Namespace) -> int:
    from hf_ka.publishing.hub import publish

    url = publish(
        options.folder,
        options.repo_id,
        private=options.private,
        revision=options.revision,
        commit_message=options.commit_message,
        force=options.force,
    )
    print(url)
    return 0
