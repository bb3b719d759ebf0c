"""`hf-ka extend`"""

import argparse

from hf_ka.cli.config_file import apply_config
from hf_ka.cli.evs import add_model_and_pairs, add_vocabulary_arguments, surgery_options
from hf_ka.cli.flags import MANY
from hf_ka.cli.reading import add_reading_arguments
from hf_ka.cli.settings import (
    OTHER_SETTINGS,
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
    add_teacher_option,
    add_teachers,
    add_unlabelled_arguments,
    conclude,
    corpora,
    take_from_the_run,
    unlabelled_texts,
)

_DESCRIPTION = """\
Add languages to a model's vocabulary, then train it on its old pairs and the
new ones.

example:
  hf-ka extend --model google-t5/t5-small --old en-de=data/train \\
    --new en-ru=data/train --dev en-de=data/dev en-ru=data/dev \\
    --output-dir run"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --model MODEL --new PAIR=CORPUS --output-dir DIR [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    add_model_and_pairs(main)
    main.add_argument(
        "--dev", **MANY, metavar="PAIR=CORPUS", help="Pairs to judge by. Default: held out from each corpus."
    )
    main.add_argument("--output-dir", metavar="DIR", help="The run folder. The same command again resumes.")
    add_epochs_and_rate(main)
    add_dry_run(main)

    keeping = parser.add_argument_group("keeping what the model knew")
    add_protection_arguments(keeping, "PAIR=CORPUS")
    keeping.add_argument(
        "--hold-old",
        type=float,
        metavar="W",
        help="How strongly the --old pairs are held to what the model gave before, such as 1. Default: 0.",
    )

    more_text = parser.add_argument_group("more text")
    more_text.add_argument("--test", **MANY, metavar="PAIR=CORPUS", help="Pairs that are scored, but decide nothing.")
    add_unlabelled_arguments(more_text)
    add_settings(more_text, "splices")

    add_vocabulary_arguments(parser)

    teachers = parser.add_argument_group("teachers, and how they teach")
    add_teachers(teachers)
    add_teacher_option(teachers)
    add_settings(teachers, "method")

    guard = parser.add_argument_group("the guard", ABOUT_THE_GUARD)
    add_settings(guard, "guard", "metric", "metric_command", "tolerance")

    training = parser.add_argument_group("training")
    add_settings(training, "patience", "max_tokens", "max_train_length", "sampling_temperature", "store")

    add_reading_arguments(parser)
    add_publishing_arguments(parser)
    add_general_arguments(parser)
    parser.epilog = OTHER_SETTINGS


def run(options: argparse.Namespace) -> int:
    apply_config(options, "new", "output_dir")
    take_from_the_run(options, "model")
    old = corpora(options, "old", role="train")
    new = corpora(options, "new", role="train")
    dev = corpora(options, "dev", role="dev")
    test = corpora(options, "test", role="test")
    keep = corpora(options, "keep", role="dev")
    replay = corpora(options, "replay", role="train")
    args = training_arguments(options)

    from hf_ka.tokenization import EVSReport
    from hf_ka.workflows.extend import extend

    sources, targets = unlabelled_texts(options, next(iter(new)))
    result = extend(
        options.model,
        old=old,
        new=new,
        args=args,
        eval_dataset=dev or None,
        test_dataset=test or None,
        hold_old=options.hold_old or 0.0,
        keep=keep or None,
        replay=replay or None,
        teachers=options.teacher,
        monolingual=sources,
        target_monolingual=targets,
        reverse_model=options.reverse_model,
        dry_run=bool(options.dry_run),
        **surgery_options(options),
    )
    if args.process_index == 0:
        print(f"{EVSReport.from_dict(result.history.vocabulary or {})}\n")
    return conclude(result)
