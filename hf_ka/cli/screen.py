"""`hf-ka screen`"""

import argparse
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from hf_ka.cli.config_file import apply_config
from hf_ka.cli.reading import add_reading_arguments
from hf_ka.cli.settings import OTHER_SETTINGS, add_general_arguments, add_settings, training_arguments
from hf_ka.cli.training import PARTLY_FAILED, add_student_and_teachers, add_teacher_option, corpora

if TYPE_CHECKING:
    from datasets import Dataset

    from hf_ka.steps.screening import Screening
    from hf_ka.teachers.teacher import Teacher
    from hf_ka.trainers.arguments import KATrainingArguments

_DESCRIPTION = """\
Rank teachers by what they could add to your model, without training.

example:
  hf-ka screen --student google-t5/t5-small --teacher google-t5/t5-base \\
    --train data/train --dev data/dev --source-lang en --target-lang de"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --student MODEL --teacher MODEL --train CORPUS [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    add_student_and_teachers(main)
    add_settings(main, "source_lang", "target_lang")

    judging = parser.add_argument_group("how teachers are judged")
    add_teacher_option(judging)
    add_settings(judging, "screen_size", "metric", "metric_command", "transfer", "min_ratio")

    output = parser.add_argument_group("output")
    output.add_argument("--tokens", type=int, metavar="N", help="Also show N sentences token by token. Default: 0.")
    output.add_argument("--json", action="store_true", help="Print the results as JSON.")

    languages = parser.add_argument_group("languages")
    add_settings(languages, "prefix", "source_code", "target_code")

    add_reading_arguments(parser)
    add_general_arguments(parser)
    parser.epilog = OTHER_SETTINGS

    # So that a run's YAML serves here as it is.
    parser.set_defaults(test=None, keep=None, replay=None, dry_run=None, public=None)
    parser.set_defaults(monolingual=None, target_monolingual=None, reverse_model=None)


def run(options: argparse.Namespace) -> int:
    apply_config(options, "student", "teacher", "train")
    train = corpora(options, "train", role="train")
    dev = corpora(options, "dev", role="dev")
    args = training_arguments(options)

    from hf_ka.history.records import TeacherVerdict
    from hf_ka.teachers.teacher import teacher_list
    from hf_ka.workflows.screen import screen

    teachers = teacher_list(options.teacher, args.trust_remote_code)
    screenings = screen(options.student, teachers, args=args, train_dataset=train, eval_dataset=dev or None)

    if options.json:
        print(json.dumps([screening.to_dict() for screening in screenings], indent=1))
    else:
        print(screenings)
        if (options.tokens or 0) > 0:
            _show_tokens(options, args, teachers, screenings, train | dev)

    return PARTLY_FAILED if any(screening.verdict == TeacherVerdict.FAILED for screening in screenings) else 0


def _show_tokens(
    options: argparse.Namespace,
    args: "KATrainingArguments",
    teachers: "Sequence[Teacher]",
    screenings: "Sequence[Screening]",
    texts: "Mapping[str, Dataset]",
) -> None:
    """The first sentences of each teacher's first pair, for the teachers that give distributions."""
    from hf_ka.languages import pair_of, split_pair
    from hf_ka.models.loading import model_and_tokenizer
    from hf_ka.workflows.view_tokens import view_tokens

    student, tokenizer = model_and_tokenizer(options.student, None, args.trust_remote_code)
    markers = asdict(args.corpus_settings().markers)

    for screening in screenings:
        if screening.coverage is None:
            continue
        teacher = next(teacher for teacher in teachers if teacher.name == screening.teacher)
        pair = screening.pairs[0]
        source_lang, target_lang = split_pair(pair)

        text = [text for name, text in texts.items() if pair_of(name) == pair][-1]
        for sentence in text[: options.tokens]["translation"]:
            view = view_tokens(
                student,
                teacher,
                sentence[source_lang],
                sentence[target_lang],
                source_lang=source_lang,
                target_lang=target_lang,
                tokenizer=tokenizer,
                alpha=args.alpha,
                **markers,
            )
            print(f"\n{view}")
