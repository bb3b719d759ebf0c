"""`hf-ka accumulate`"""

import argparse

from hf_ka.cli.config_file import apply_config
from hf_ka.cli.decoding import add_glossary
from hf_ka.cli.flags import MANY
from hf_ka.cli.reading import add_reading_arguments
from hf_ka.cli.settings import (
    add_epochs_and_rate,
    add_general_arguments,
    add_publishing_arguments,
    add_settings,
    training_arguments,
)
from hf_ka.cli.training import (
    ABOUT_THE_GUARD,
    add_dry_run,
    add_protection_arguments,
    add_student_and_teachers,
    add_teacher_option,
    add_unlabelled_arguments,
    conclude,
    corpora,
    take_from_the_run,
    unlabelled_texts,
)
from hf_ka.errors import HfKaError

_DESCRIPTION = """\
Fine-tune your model on your text, then let it learn from each teacher in turn,
and keep only what makes it better. To go on next month, give the same
--output-dir and the new --train, and nothing else.

example:
  hf-ka accumulate --student google-t5/t5-small --teacher google-t5/t5-base \\
    --train data/train --dev data/dev --source-lang en --target-lang de \\
    --output-dir run"""
_ABOUT_THE_PAPER = """\
The paper's method, ckd, follows the teacher on the tokens where it is at
least as good as the student, and moves away from it on the others. Setting
one of these, or a variant, makes ckd the method, unless you give --method."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --student MODEL --train CORPUS --output-dir DIR [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    add_student_and_teachers(main)
    add_settings(main, "source_lang", "target_lang")
    main.add_argument(
        "--output-dir",
        metavar="DIR",
        help="The run folder. The same command resumes, and new text begins its next round.",
    )
    add_epochs_and_rate(main)
    add_dry_run(main)

    keeping = parser.add_argument_group("keeping what the model knew")
    add_protection_arguments(keeping, "CORPUS")

    more_text = parser.add_argument_group("more text")
    more_text.add_argument("--test", **MANY, metavar="CORPUS", help="Pairs that are scored, but decide nothing.")
    add_glossary(more_text, "The model learns it, and the run remembers it.")
    add_unlabelled_arguments(more_text)
    add_settings(more_text, "splices")

    teachers = parser.add_argument_group("teachers, and how they teach")
    add_teacher_option(teachers)
    add_settings(teachers, "method", "transfer", "order_teachers", "screen_size", "control")

    guard = parser.add_argument_group("the guard", ABOUT_THE_GUARD)
    add_settings(guard, "guard", "metric", "metric_command", "delta", "tolerance")

    training = parser.add_argument_group("training")
    add_settings(training, "clean", "adapt", "patience", "max_tokens", "max_train_length", "sampling_temperature")
    add_settings(training, "max_dropout", "lora_rank", "relative_rates", "store", "store_dir")

    languages = parser.add_argument_group("languages")
    add_settings(languages, "prefix", "source_code", "target_code", "allow_new_direction")

    add_reading_arguments(parser)
    add_publishing_arguments(parser)
    add_general_arguments(parser)
    _add_the_papers_arguments(parser)


def _add_the_papers_arguments(parser: argparse.ArgumentParser) -> None:
    weights = parser.add_argument_group("weights in the loss")
    add_settings(weights, "teacher_weight", "store_weight", "accepted_teachers")

    settings = parser.add_argument_group("the paper's settings", _ABOUT_THE_PAPER)
    add_settings(settings, "alpha", "k_a", "k_b", "min_ratio", "lambda_schedule")

    variants = parser.add_argument_group("the paper's variants")
    add_settings(variants, "detector", "divergence", "negatives", "noise_samples", "learn_from", "store_from")


def run(options: argparse.Namespace) -> int:
    apply_config(options, "output_dir")
    goes_on = take_from_the_run(options, "student")
    if not options.train and not options.monolingual and not goes_on:
        raise HfKaError("Missing --train. Without training pairs, give --monolingual, --teacher and --dev.")
    if not options.train and not options.dev and not goes_on:
        raise HfKaError("Missing --dev. Without training pairs there is nothing to hold a dev set out from.")
    train = corpora(options, "train", role="train")
    dev = corpora(options, "dev", role="dev")
    test = corpora(options, "test", role="test")
    keep = corpora(options, "keep", role="dev")
    replay = corpora(options, "replay", role="train")
    args = training_arguments(options)

    from hf_ka.workflows.accumulate import accumulate

    pair = next(iter(train or dev), args.corpus_settings().pair)
    sources, targets = unlabelled_texts(options, pair)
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
        glossary=options.glossary,
        dry_run=bool(options.dry_run),
    )
    return conclude(result)
