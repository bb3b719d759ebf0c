"""What the commands that train share: the student, its teachers, its corpora, and how a run ends."""

import argparse
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hf_ka.cli.flags import MANY, Group
from hf_ka.cli.reading import CorpusSpec, job_for, read_monolingual
from hf_ka.cli.settings import add_settings
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from datasets import Dataset

    from hf_ka.run.result import Result

PARTLY_FAILED = 3  # an exit status
ABOUT_THE_GUARD = """\
A stage is one training, such as that with one teacher. The guard decides
whether its model is kept."""
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class _TeacherOption(argparse.Action):
    """Turns the teacher before it into a mapping of `Teacher`'s arguments."""

    def __call__(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, values: object, flag: str | None = None
    ) -> None:
        name, equals, text = str(values).partition("=")
        if not options.teacher or not equals:
            parser.error("--teacher-option takes NAME=VALUE, after the --teacher that it is for")

        name = name.replace("-", "_")
        value: str | bool = text
        if name in ("shuffle", "trust_remote_code"):
            value = _BOOLEANS.get(text.lower(), text)  # `Teacher` refuses any other

        teacher = options.teacher[-1]
        arguments = teacher if isinstance(teacher, dict) else {"model": teacher}
        options.teacher[-1] = {**arguments, name: value}


def add_student_and_teachers(group: Group) -> None:
    group.add_argument("--student", metavar="MODEL", help="The model to improve: a Hub id or a folder.")
    add_teachers(group)
    group.add_argument(
        "--train",
        **MANY,
        metavar="CORPUS",
        help="Your sentence pairs: data/train reads data/train.en and data/train.de. For several language pairs, "
        "write each as en-de=CORPUS.",
    )
    group.add_argument("--dev", **MANY, metavar="CORPUS", help="Pairs to judge by. Default: held out from --train.")


def add_teachers(group: Group) -> None:
    group.add_argument(
        "--teacher", **MANY, metavar="MODEL", help="A model to learn from, or a file of its translations."
    )


def add_teacher_option(group: Group) -> None:
    group.add_argument(
        "--teacher-option",
        action=_TeacherOption,
        metavar="NAME=VALUE",
        help="For the --teacher before it: revision, prefix, pairs, prompt, source_code, target_code, name, shuffle, "
        "tokenizer, dtype, device_map or trust_remote_code. For a server: endpoint, api_key_env, concurrency or "
        "extra_body.",
    )


def add_unlabelled_arguments(group: Group) -> None:
    group.add_argument(
        "--monolingual",
        metavar="FILE",
        help="Text in the source language alone, for the teachers to translate into more training pairs.",
    )
    group.add_argument(
        "--target-monolingual",
        metavar="FILE",
        help="Text in the target language alone, which is translated backwards into more training pairs.",
    )
    group.add_argument(
        "--reverse-model",
        metavar="MODEL",
        help="The model that translates it backwards. Default: the best of the student and the teachers that can, or "
        "else one is trained.",
    )


def take_from_the_run(options: argparse.Namespace, model_flag: str) -> bool:
    """A later round needs no model and no languages. Returns whether there is a run to go on from."""
    from hf_ka.history.checksums import run_of
    from hf_ka.history.history import FILENAME, History
    from hf_ka.languages import languages_of

    run = run_of(options.output_dir)
    if run is None or not History.load(run / FILENAME).stages:
        run = run_of(getattr(options, model_flag))
    setattr(options, model_flag, getattr(options, model_flag) or (run and str(run)))
    if not getattr(options, model_flag):
        raise HfKaError(f"Missing --{model_flag}: {options.output_dir} holds no run to go on with.")

    pair = None if run is None else History.load(run / FILENAME).usual_pair
    if pair and hasattr(options, "source_lang") and not options.source_lang and not options.target_lang:
        options.source_lang, options.target_lang = languages_of(pair)
    return run is not None


def unlabelled_texts(options: argparse.Namespace, pair: str | None) -> "tuple[Dataset | None, Dataset | None]":
    """Those in the pair's source language, and in its target language."""
    from hf_ka.languages import languages_of

    if not options.monolingual and not options.target_monolingual:
        return None, None
    if pair is None:
        raise HfKaError("Which languages is the monolingual text for? Give --source-lang and --target-lang.")
    source_lang, target_lang = languages_of(pair)
    sources = targets = None
    if options.monolingual:
        sources = read_monolingual(options.monolingual, source_lang, options)
    if options.target_monolingual:
        targets = read_monolingual(options.target_monolingual, target_lang, options)
    return sources, targets


def add_protection_arguments(group: Group, metavar: str) -> None:
    group.add_argument(
        "--keep",
        **MANY,
        metavar=metavar,
        help="Pairs on which the model must not get worse, such as en-de=old/dev. Scored, never trained on.",
    )
    group.add_argument(
        "--replay",
        **MANY,
        metavar=metavar,
        help="Old pairs to mix into training, such as en-de=old/train. Source text alone will do. By default, the "
        "run replays its earlier rounds, and the model's own behaviour on sources that it makes up.",
    )
    add_settings(group, "allow_forgetting", "replay_share")


def add_dry_run(group: Group) -> None:
    group.add_argument(
        "--dry-run",
        action="store_true",
        default=None,
        help="Check all, print the plan and its cost, train nothing.",
    )


def corpora(options: argparse.Namespace, flag: str, role: str) -> "dict[str, Dataset]":
    """The corpora of one flag, by the names of their sets. `role` picks a dataset's split: train, dev or test."""
    from hf_ka.corpus.given import named_after
    from hf_ka.data.loading import load, load_pairs_or_sources
    from hf_ka.languages import languages_of

    read = load_pairs_or_sources if flag == "replay" else load

    found = {}
    for name, path in named_paths(getattr(options, flag) or [], options, flag).items():
        corpus = CorpusSpec.parse(path)
        job = replace(job_for(corpus, languages_of(name), options, role), for_a_run=True)
        found[name] = named_after(corpus.source, read(corpus.source, job))
    return found


def named_paths(specs: Sequence[object], options: argparse.Namespace, flag: str) -> dict[str, str]:
    """Several sets of one pair are named after their files, unless they are written as en-de/news=D."""
    given = [pair_and_path(str(spec), options) for spec in specs]

    paths = {}
    for name, path in given:
        rivals = [other_path for other_name, other_path in given if other_name == name]
        if len(rivals) > 1 and "/" not in name:
            name = f"{name}/{_label(path, rivals)}"
        if name in paths:
            raise HfKaError(
                f"--{flag} names {name} twice. Give each set once, and a name of its own, as in en-de/news=D."
            )
        paths[name] = path
    return paths


def _label(path: str, all_paths: list[str]) -> str:
    """The last piece of the path in which all of them differ: `news` for data/news/dev beside data/legal/dev."""
    pieces = {one: re.split(r"[/\\,]", one.rstrip("/\\"))[::-1] for one in all_paths}
    for place, choices in enumerate(zip(*pieces.values(), strict=False)):
        if len(set(choices)) == len(all_paths):
            return pieces[path][place]
    return str(all_paths.index(path) + 1)


def pair_and_path(spec: str, options: argparse.Namespace) -> tuple[str, str]:
    """From `PAIR=D` or `PAIR/NAME=D`, or from a bare `D` in the run's languages."""
    from hf_ka.languages import pair_name

    name, equals, path = spec.partition("=")
    if equals and not os.path.exists(spec) and ("/" not in name or _names_a_set(name)):
        return name, path

    if getattr(options, "source_lang", None) and options.target_lang:
        return pair_name(options.source_lang, options.target_lang), spec
    other_way = ", or give --source-lang and --target-lang" if hasattr(options, "source_lang") else ""
    raise HfKaError(f"Which languages is {spec} in? Write it as en-de={spec}{other_way}.")


def _names_a_set(text: str) -> bool:
    """en-de/news does, and the start of a path such as data/lang=en does not."""
    from hf_ka.languages import language_of, languages_of

    try:
        return text.count("/") == 1 and all(map(language_of, languages_of(text)))
    except HfKaError:
        return False


def conclude(result: "Result") -> int:
    """Print the verdict and the table, and give the exit status, which the verdict does not change."""
    from hf_ka.history.stage import Status

    is_first_process = os.environ.get("RANK", "0") == "0"
    if result.plan:
        if is_first_process:
            print(result.plan)
        return 0

    if is_first_process:
        print(f"{result.history}\n")
        print(f"Model: {result.output_dir / 'model'}")
        print(f"Report: {result.output_dir / 'report.html'}")

    # A failure that a later stage made good no longer counts.
    latest = {stage.label: stage.status for stage in result.history.stages}
    if Status.FAILED in latest.values() or result.upload_error:
        return PARTLY_FAILED
    return 0
