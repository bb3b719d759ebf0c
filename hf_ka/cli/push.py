"""`hf-ka push`: publish a run or a model on the Hub."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", help="a run folder, or a model's folder such as `hf-ka evs` writes")
    parser.add_argument("repo_id", metavar="USER/MODEL", help="the repository, which is created if need be")
    parser.add_argument("--private", action="store_const", const=True, help="create it as private; refuse a public one")
    parser.add_argument("--revision", metavar="BRANCH", help="push to this branch, which is created if need be")
    parser.add_argument("--commit-message", metavar="TEXT", help="in place of each stage's own")
    parser.epilog = "Log in first with `hf auth login`, or set HF_TOKEN. Repeating it uploads only what is missing."


def run(options: argparse.Namespace) -> int:
    from hf_ka.publishing.hub import publish

    url = publish(
        options.folder,
        options.repo_id,
        private=options.private,
        revision=options.revision,
        commit_message=options.commit_message,
    )
    print(url)
    return 0
