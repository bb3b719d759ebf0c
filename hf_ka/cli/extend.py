"""`hf-ka extend`"""

import argparse

from hf_ka.cli import training
from hf_ka.cli.evs import add_surgery_arguments, surgery_options
from hf_ka.cli.reading import MANY

_SETTINGS = (
    "max_tokens",
    "max_train_length",
    "sampling_temperature",
    "metric",
    "patience",
    "store",
    "trust_remote_code",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_surgery_arguments(parser)
    parser.add_argument("--dev", **MANY, metavar="PAIR=D", help="held out from a pair's corpus if absent")
    parser.add_argument("--test", **MANY, metavar="PAIR=D", help="scored, but never read for a decision")
    parser.add_argument(
        "--hold-old", type=float, metavar="W", help="weight of a term that holds old pairs to the model before surgery"
    )
    parser.add_argument("--output-dir", help="the run folder; the same command again resumes")
    training.add_settings(parser, _SETTINGS)


def run(options: argparse.Namespace) -> int:
    training.apply_config(options, "model", "new", "output_dir")
    old, new = (training.corpora(options, "train", flag) for flag in ("old", "new"))
    dev, test = (training.corpora(options, role) for role in ("dev", "test"))
    args = training.training_arguments(options)

    from hf_ka.tokenization import EVSReport
    from hf_ka.trainers.extension import extend

    result = extend(
        options.model,
        old=old,
        new=new or {},
        args=args,
        eval_dataset=dev,
        test_dataset=test,
        hold_old=options.hold_old or 0.0,
        **surgery_options(options),
    )
    if args.process_index == 0:
        print(EVSReport.from_dict(result.history.vocabulary or {}))
    return training.conclude(result)
