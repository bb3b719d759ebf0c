"""`hf-ka push`: publish a run or a model on the Hub."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", help="A run folder, or a model's folder such as `hf-ka evs` writes.")
    parser.add_argument("repo_id", metavar="USER/MODEL", help="The repository, which is created if need be.")
    visibility = parser.add_mutually_exclusive_group()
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
    parser.add_argument("--force", action="store_true", help="Push the model even if its verdict is worse.")
    parser.add_argument("--revision", metavar="BRANCH", help="The branch, created if need be. Default: main.")
    parser.add_argument("--commit-message", metavar="TEXT", help="The commits' message. Default: each stage's own.")
    parser.epilog = "Log in first with `hf auth login`, or set HF_TOKEN. Repeating it uploads only what is missing."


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
