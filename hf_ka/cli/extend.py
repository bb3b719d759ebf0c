"""`hf-ka extend`"""

import argparse

from hf_ka.cli.config_file import apply_config
from hf_ka.cli.evs import add_surgery_arguments, surgery_options
from hf_ka.cli.reading import MANY
from hf_ka.cli.settings import add_settings, training_arguments
from hf_ka.cli.training import (
    add_protection_arguments,
    add_teachers,
    add_unlabelled_arguments,
    conclude,
    corpora,
    unlabelled_texts,
)

_SETTINGS = (
    "method",
    "splices",
    "max_tokens",
    "max_train_length",
    "sampling_temperature",
    "guard",
    "metric",
    "metric_command",
    "replay_share",
    "tolerance",
    "patience",
    "store",
    "trust_remote_code",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_surgery_arguments(parser)
    parser.add_argument(
        "--dev", **MANY, metavar="PAIR=CORPUS", help="Pairs to judge by. Default: held out from each corpus."
    )
    parser.add_argument("--test", **MANY, metavar="PAIR=CORPUS", help="Pairs that are scored, but decide nothing.")
    parser.add_argument(
        "--hold-old",
        type=float,
        metavar="W",
        help="How strongly the --old pairs are held to what the model gave before, such as 1. Default: 0.",
    )
    add_protection_arguments(parser, "PAIR=CORPUS")
    add_teachers(parser)
    add_unlabelled_arguments(parser)
    parser.add_argument("--output-dir", metavar="DIR", help="The run folder. The same command again resumes.")
    add_settings(parser, _SETTINGS)


def run(options: argparse.Namespace) -> int:
    apply_config(options, "model", "new", "output_dir")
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
