"""`hf-ka accumulate`"""

import argparse

from hf_ka.cli.config_file import apply_config
from hf_ka.cli.reading import MANY
from hf_ka.cli.settings import add_settings, training_arguments
from hf_ka.cli.training import (
    add_protection_arguments,
    add_student_and_teachers,
    add_unlabelled_arguments,
    conclude,
    corpora,
    unlabelled_texts,
)
from hf_ka.errors import HfKaError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_student_and_teachers(parser)
    parser.add_argument("--test", **MANY, metavar="CORPUS", help="Pairs that are scored, but decide nothing.")
    add_protection_arguments(parser, "CORPUS")
    add_unlabelled_arguments(parser)
    parser.add_argument("--output-dir", metavar="DIR", help="The run folder. The same command again resumes.")
    add_settings(parser)


def run(options: argparse.Namespace) -> int:
    apply_config(options, "student", "output_dir")
    if not options.train and not options.monolingual:
        raise HfKaError("Missing --train. Without training pairs, give --monolingual, --teacher and --dev.")
    if not options.train and not options.dev:
        raise HfKaError("Missing --dev. Without training pairs there is nothing to hold a dev set out from.")
    train = corpora(options, "train", role="train")
    dev = corpora(options, "dev", role="dev")
    test = corpora(options, "test", role="test")
    keep = corpora(options, "keep", role="dev")
    replay = corpora(options, "replay", role="train")
    args = training_arguments(options)

    from hf_ka.workflows.accumulate import accumulate

    sources, targets = unlabelled_texts(options, next(iter(train or dev)))
    result = accumulate(
        options.student,
        options.teacher,
        args=args,
        train_dataset=train or None,
        eval_dataset=dev or None,
        test_dataset=test or None,
        monolingual=sources,
        target_monolingual=targets,
        reverse_model=options.reverse_model,
        keep=keep or None,
        replay=replay or None,
        dry_run=bool(options.dry_run),
    )
    return conclude(result)
