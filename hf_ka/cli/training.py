"""What the commands that train share: settings from flags and YAML, corpora, and teachers."""

import argparse
import difflib
import os
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_ka.cli.reading import MANY, add_reading_arguments, read_corpus
from hf_ka.errors import HfKaError, first_line
from hf_ka.trainers.options import KAOptions

if TYPE_CHECKING:
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.trainers.loop import Result

PARTLY_FAILED = 3
_BOOLEANS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_TRAINER_FLAGS = """Every field of Seq2SeqTrainingArguments is a flag too, with dashes or underscores, such as
--num-train-epochs (5 here), --learning-rate (by the model), --per-device-train-batch-size (in place of --max-tokens),
--generation-num-beams, --seed, --bf16, --report-to, --push-to-hub and --hub-model-id."""


def add_settings(parser: argparse.ArgumentParser, names: tuple[str, ...] | None = None) -> None:
    """The fields of `KAOptions` (or those in `names`), `--config`, and leave to give the Trainer's flags."""
    parser.add_argument("--config", metavar="YAML", help="the same keys as the flags; a flag wins over the file")
    group = parser.add_argument_group("settings")
    for option in (option for option in fields(KAOptions) if names is None or option.name in names):
        flag, text = option.name.replace("_", "-"), option.metadata["help"]
        text += "" if option.default is None else f" [{option.default}]"
        # Kept as text: the dataclass's own parser converts it, for flags and YAML alike.
        if isinstance(option.default, bool):
            group.add_argument(f"--{flag}", nargs="?", const="true", metavar="BOOL", help=text)
            if option.default:
                group.add_argument(f"--no-{flag}", dest=option.name, action="store_const", const="false")
        else:
            group.add_argument(f"--{flag}", help=text, metavar="|".join(option.metadata.get("choices", "X")))
    add_reading_arguments(parser)
    parser.epilog = _TRAINER_FLAGS
    parser.set_defaults(trainer_flags=[])


class _TeacherOption(argparse.Action):
    def __call__(self, parser: Any, options: Any, values: Any, flag: str | None = None) -> None:
        name, equals, value = values.partition("=")
        if not options.teacher or not equals:
            parser.error("--teacher-option takes NAME=VALUE, after the --teacher that it is for")
        last, name = options.teacher[-1], name.replace("-", "_")
        if name in ("shuffle", "trust_remote_code"):
            value = _BOOLEANS.get(value.lower(), value)  # `Teacher` refuses any other
        options.teacher[-1] = {**(last if isinstance(last, dict) else {"model": last}), name: value}


def add_student_and_teachers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--student", help="a Hub id or a folder")
    parser.add_argument("--teacher", **MANY, help="a Hub id, a folder or a file of translations; repeat for more")
    parser.add_argument(
        "--teacher-option",
        action=_TeacherOption,
        metavar="NAME=VALUE",
        help="for the teacher before it: revision, prefix, pairs, prompt, source_code, target_code, name or shuffle",
    )
    parser.add_argument("--train", **MANY, metavar="D", help="a corpus; or PAIR=D, once for each of several pairs")
    parser.add_argument("--dev", **MANY, metavar="D", help="likewise; held out from --train if absent")


def _read_config(path: str) -> dict[str, Any]:
    import yaml

    try:
        content = yaml.safe_load(Path(path).expanduser().read_bytes()) or {}
    except FileNotFoundError as error:
        raise HfKaError(f"There is no config file {path}. Check the path.") from error
    except yaml.YAMLError as error:
        raise HfKaError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise HfKaError(f"{path} must hold `key: value` lines, with the flags' names as keys.")
    return {str(key).replace("-", "_"): value for key, value in content.items() if value is not None}


def apply_config(options: argparse.Namespace, *required: str) -> None:
    """Fill in from `--config` what no flag gave, then insist on `required`."""
    import json

    earlier: list[str] = []
    for key, value in _read_config(options.config).items() if options.config else ():
        key = "teacher" if key == "teachers" else key
        # YAML reads the code of Norwegian as false.
        value = "no" if value is False and key.endswith(("_lang", "_strategy")) else value
        if not hasattr(options, key):
            words = value if isinstance(value, list) else [json.dumps(value) if isinstance(value, dict) else value]
            earlier += [f"--{key}", *map(str, words)]
        elif getattr(options, key) is None:
            if isinstance(value, dict) and key != "teacher":
                value = [f"{name}={item}" for name, item in value.items()]
            lists = ("teacher", "train", "dev", "test", "old", "new", "language_code")
            setattr(options, key, [value] if key in lists and not isinstance(value, list) else value)
    options.trainer_flags = earlier + options.trainer_flags
    if missing := [f"--{name.replace('_', '-')}" for name in required if not getattr(options, name)]:
        raise HfKaError(f"Missing {', '.join(missing)}. See `hf-ka {options.command} --help`.")


def training_arguments(options: argparse.Namespace) -> "KATrainingArguments":
    import transformers

    from hf_ka.trainers.arguments import KATrainingArguments

    class Parser(transformers.HfArgumentParser):
        def error(self, message: str) -> None:
            raise HfKaError(f"{message[0].upper()}{message[1:]}.")

    names = [item.name for item in fields(KATrainingArguments)]
    ours = [f"--{name}={value}" for name in names if (value := getattr(options, name, None)) is not None]
    parser = Parser(KATrainingArguments, allow_abbrev=False)
    parsed, unknown = parser.parse_known_args([*options.trainer_flags, *ours])
    if unknown:
        flags = [*names, *vars(options)]
        near = difflib.get_close_matches(unknown[0].lstrip("-").partition("=")[0].replace("-", "_"), flags, n=1)
        hint = f"Did you mean --{near[0].replace('_', '-')}?" if near else f"See `hf-ka {options.command} --help`."
        raise HfKaError(f"{unknown[0]} is no flag or setting. {hint}")
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and not transformers.utils.is_torch_cuda_available():
        # Without these, processes on CPU would each train alone.
        parsed.use_cpu, parsed.ddp_backend = True, parsed.ddp_backend or "gloo"
    try:
        return KATrainingArguments(**{name: value for name, value in vars(parsed).items() if name in names})
    except ValueError as error:
        raise HfKaError(first_line(error)) from error


def corpora(options: argparse.Namespace, role: str, flag: str | None = None) -> dict[str, Any] | None:
    """The corpora of one flag, by pair: each is `PAIR=D`, or a bare `D` in the run's languages."""
    from hf_ka.languages import pair_name, split_pair

    found = {}
    for spec in map(str, getattr(options, flag or role) or []):
        pair, equals, path = spec.partition("=")
        if not equals or os.path.exists(spec) or "/" in pair:
            if not getattr(options, "source_lang", None) or not options.target_lang:
                flags = ", or give --source-lang and --target-lang" * hasattr(options, "source_lang")
                raise HfKaError(f"Which languages is {spec} in? Write it as en-de={spec}{flags}.")
            pair, path = pair_name(options.source_lang, options.target_lang), spec
        if pair in found:
            raise HfKaError(f"--{flag or role} names {pair} twice. Join the corpora into one.")
        found[pair] = read_corpus(path, *split_pair(pair), options, role)
    return found or None


def conclude(result: "Result") -> int:
    """Print the table, and give the exit status."""
    if os.environ.get("RANK", "0") == "0":
        print(
            f"\n{result.history}\n\nModel: {result.output_dir / 'model'}\nReport: {result.output_dir / 'report.html'}"
        )
    stages = result.history.stages
    # A failure that a later stage made good no longer counts.
    latest = {stage.label: stage.status for stage in stages}
    return PARTLY_FAILED if "failed" in latest.values() or result.upload_error else 0
