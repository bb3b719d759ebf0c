"""`hf-ka accumulate`"""

import argparse

from hf_ka.cli.config_file import apply_config
from hf_ka.cli.reading import MANY, read_monolingual
from hf_ka.cli.settings import add_settings, training_arguments
from hf_ka.cli.training import add_student_and_teachers, conclude, corpora


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_student_and_teachers(parser)
    parser.add_argument("--test", **MANY, metavar="D", help="likewise; scored, but never read for a decision")
    parser.add_argument("--monolingual", metavar="FILE", help="unlabelled source text for the teachers to translate")
    parser.add_argument("--output-dir", help="the run folder; the same command again resumes")
    add_settings(parser)


def run(options: argparse.Namespace) -> int:
    apply_config(options, "student", "train", "output_dir")
    train = corpora(options, "train", role="train")
    dev = corpora(options, "dev", role="dev")
    test = corpora(options, "test", role="test")
    args = training_arguments(options)

    from hf_ka.languages import split_pair
    from hf_ka.workflows.accumulate import accumulate

    monolingual = None
    if options.monolingual:
        source_lang, _ = split_pair(next(iter(train)))
        monolingual = read_monolingual(options.monolingual, source_lang, options)

    result = accumulate(
        options.student,
        options.teacher,
        args=args,
        train_dataset=train,
        eval_dataset=dev or None,
        test_dataset=test or None,
        monolingual=monolingual,
    )
    return conclude(result)
