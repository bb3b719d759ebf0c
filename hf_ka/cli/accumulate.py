"""`hf-ka accumulate`"""

import argparse

from hf_ka.cli import training
from hf_ka.cli.reading import MANY, read_monolingual


def add_arguments(parser: argparse.ArgumentParser) -> None:
    training.add_student_and_teachers(parser)
    parser.add_argument("--test", **MANY, metavar="D", help="likewise; scored, but never read for a decision")
    parser.add_argument("--monolingual", metavar="FILE", help="unlabelled source text for the teachers to translate")
    parser.add_argument("--output-dir", help="the run folder; the same command again resumes")
    training.add_settings(parser)


def run(options: argparse.Namespace) -> int:
    training.apply_config(options, "student", "train", "output_dir")
    train, dev, test = (training.corpora(options, role) for role in ("train", "dev", "test"))
    args = training.training_arguments(options)

    from hf_ka.languages import split_pair
    from hf_ka.trainers.accumulation import accumulate

    language = split_pair(next(iter(train or {})))[0]
    result = accumulate(
        options.student,
        options.teacher,
        args=args,
        train_dataset=train,
        eval_dataset=dev,
        test_dataset=test,
        monolingual=options.monolingual and read_monolingual(options.monolingual, language, options),
    )
    return training.conclude(result)
