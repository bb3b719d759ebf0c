"""`hf-ka shrink`"""

import argparse

from hf_ka.cli.config_file import apply_config
from hf_ka.cli.decoding import add_glossary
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
from hf_ka.cli.training import add_dry_run, conclude, corpora, take_from_the_run, unlabelled_texts

_DESCRIPTION = """\
Make a model smaller and faster for your kind of text: drop the pieces and the
decoder layers that it can do without, and teach it by the model as it came.

example:
  hf-ka shrink --model run --train data/train --tolerance 1 --output-dir small"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --model MODEL --train CORPUS --output-dir DIR [FLAGS]"
    parser.description = _DESCRIPTION
    parser.set_defaults(target_monolingual=None)

    main = parser.add_argument_group("main flags")
    main.add_argument(
        "--model",
        "--student",
        metavar="MODEL",
        help="The model to shrink: a Hub id, a folder, or a run folder, which brings along the text that it remembers.",
    )
    main.add_argument(
        "--train",
        **MANY,
        metavar="CORPUS",
        help="Pairs of the kind that the model is to translate. For several language pairs, write each as "
        "en-de=CORPUS. Pairs that have no text are dropped.",
    )
    main.add_argument("--dev", **MANY, metavar="CORPUS", help="Pairs to judge by. Default: held out from --train.")
    add_settings(main, "source_lang", "target_lang", "tolerance")
    main.add_argument("--output-dir", metavar="DIR", help="A new run folder. The same command resumes.")
    add_epochs_and_rate(main)
    add_dry_run(main)

    more_text = parser.add_argument_group("more text")
    more_text.add_argument(
        "--monolingual",
        metavar="FILE",
        help="Text in the source language alone, for the model as it came to translate. The more, the better.",
    )
    add_settings(more_text, "splices")
    more_text.add_argument(
        "--keep", **MANY, metavar="CORPUS", help="More pairs that may lose at most the tolerance. Never trained on."
    )
    more_text.add_argument("--replay", **MANY, metavar="CORPUS", help="More text to learn. Source text alone will do.")
    more_text.add_argument("--test", **MANY, metavar="CORPUS", help="Pairs that are scored, but decide nothing.")
    add_glossary(more_text, "The model learns it, and the run remembers it.")
    add_settings(more_text, "allow_forgetting")

    training = parser.add_argument_group("training", OTHER_SETTINGS)
    add_settings(training, "guard", "metric", "control", "clean", "max_tokens")

    add_reading_arguments(parser)
    add_publishing_arguments(parser)
    add_general_arguments(parser)


def run(options: argparse.Namespace) -> int:
    apply_config(options, "output_dir")
    take_from_the_run(options, "model")
    train = corpora(options, "train", role="train")
    dev = corpora(options, "dev", role="dev")
    test = corpora(options, "test", role="test")
    keep = corpora(options, "keep", role="dev")
    replay = corpora(options, "replay", role="train")
    args = training_arguments(options)

    from hf_ka.workflows.shrink import shrink

    sources, _ = unlabelled_texts(options, next(iter(train or dev), args.corpus_settings().pair))
    result = shrink(
        options.model,
        args=args,
        train_dataset=train or None,
        eval_dataset=dev or None,
        test_dataset=test or None,
        monolingual=sources,
        keep=keep or None,
        replay=replay or None,
        glossary=options.glossary,
        dry_run=bool(options.dry_run),
    )
    return conclude(result)
