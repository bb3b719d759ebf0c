"""`hf-ka screen`"""

import argparse
import json
from typing import Any

from hf_ka.cli import training

_SETTINGS = (
    *("source_lang", "target_lang", "prefix", "source_code", "target_code"),
    *("min_ratio", "transfer", "metric", "screen_size", "trust_remote_code"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    training.add_student_and_teachers(parser)
    parser.add_argument("--tokens", type=int, metavar="N", help="also show N dev sentences token by token")
    parser.add_argument("--json", action="store_true", help="print the screenings as JSON")
    training.add_settings(parser, _SETTINGS)
    # So that a run's YAML serves here as it is.
    parser.set_defaults(test=None, monolingual=None)


def _show_tokens(options: argparse.Namespace, args: Any, teachers: list[Any], found: Any, texts: Any) -> None:
    from hf_ka.languages import split_pair
    from hf_ka.models.loading import model_and_tokenizer
    from hf_ka.trainers.corpus import marks_of
    from hf_ka.trainers.token_view import view_tokens

    student, tokenizer = model_and_tokenizer(options.student, None, args.trust_remote_code)
    settings = {"tokenizer": tokenizer, "alpha": args.alpha, **marks_of(args)}
    for one in (one for one in found if one.coverage is not None):
        teacher = next(teacher for teacher in teachers if teacher.name == one.teacher)
        source, target = split_pair(one.pairs[0])
        settings |= {"source_lang": source, "target_lang": target}
        for pair in texts[one.pairs[0]][: options.tokens]["translation"]:
            print("", view_tokens(student, teacher, pair[source], pair[target], **settings), sep="\n")


def run(options: argparse.Namespace) -> int:
    training.apply_config(options, "student", "teacher", "train")
    train, dev = (training.corpora(options, role) for role in ("train", "dev"))
    args = training.training_arguments(options)

    from hf_ka.trainers.inputs import teacher_list
    from hf_ka.trainers.screening import screen

    teachers = teacher_list(options.teacher, args)
    found = screen(options.student, teachers, args=args, train_dataset=train, eval_dataset=dev)
    print(json.dumps([one.to_dict() for one in found], indent=1) if options.json else found)
    if (options.tokens or 0) > 0 and not options.json:
        _show_tokens(options, args, teachers, found, {**(train or {}), **(dev or {})})
    return training.PARTLY_FAILED if any(one.verdict == "failed" for one in found) else 0
