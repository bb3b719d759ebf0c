"""The fields of `KATrainingArguments` as flags."""

import argparse
import difflib
import os
import re
from dataclasses import Field, fields
from typing import TYPE_CHECKING

from hf_ka.cli.flags import Group
from hf_ka.errors import HfKaError, first_line
from hf_ka.trainers.options import KAOptions

if TYPE_CHECKING:
    from hf_ka.trainers.arguments import KATrainingArguments

_TRAINER_FLAGS = """\
Every field of Seq2SeqTrainingArguments is a flag too, with dashes or
underscores, such as --per-device-train-batch-size (in place of
--max-tokens), --generation-num-beams, --seed (42), --bf16 and --report-to."""
_PUBLISHING = """\
With --push-to-hub --hub-model-id USER/MODEL, each kept stage is uploaded."""
OTHER_SETTINGS = """\
The other settings of `hf-ka accumulate --help` are taken too, though not all
apply here."""

# For the settings that take free text.
_METAVARS = {
    "source_lang": "LANG",
    "target_lang": "LANG",
    "source_code": "CODE",
    "target_code": "CODE",
    "store_dir": "DIR",
    "metric_command": "CMD",
}


def add_settings(group: Group, *names: str) -> None:
    """These fields of `KAOptions`. One that a command does not list is taken all the same, like the Trainer's."""
    by_name = {option.name: option for option in fields(KAOptions)}
    for name in names:
        _add_setting(group, by_name[name])


def add_epochs_and_rate(group: Group) -> None:
    """The two of the Trainer's flags that most users want."""
    group.add_argument("--num-train-epochs", metavar="N", help="Passes over your text. Default: 5, or as auto chooses.")
    group.add_argument("--learning-rate", metavar="X", help="Default: found by short trials on your text.")


def add_publishing_arguments(parser: argparse.ArgumentParser) -> None:
    publishing = parser.add_argument_group("publishing", _PUBLISHING)
    publishing.add_argument(
        "--public", action="store_true", help="Make a new repository public. By default it is private."
    )
    add_settings(publishing, "force")


def add_general_arguments(parser: argparse.ArgumentParser) -> None:
    """`--config`, and leave to give the Trainer's flags."""
    general = parser.add_argument_group("general", _TRAINER_FLAGS)
    general.add_argument(
        "--config", metavar="YAML", help="A file with the flags' names as keys. A flag wins over the file."
    )
    add_settings(general, "trust_remote_code")
    parser.set_defaults(trainer_flags=[], parser=parser)  # `apply_config` asks the parser what each key takes


def _add_setting(group: Group, option: Field[object]) -> None:
    """Its value is kept as text: the dataclass's own parser converts it, for flags and YAML alike."""
    flag = option.name.replace("_", "-")
    text = _help_text(option).replace("%", "%%")  # argparse reads a lone % as a format

    if not isinstance(option.default, bool):
        group.add_argument(f"--{flag}", help=text, metavar=_metavar(option))
        return

    group.add_argument(f"--{flag}", nargs="?", const="true", metavar="BOOL", help=text)
    if option.default:
        group.add_argument(
            f"--no-{flag}", dest=option.name, action="store_const", const="false", help=f"The same as --{flag} false."
        )


def _help_text(option: Field[object]) -> str:
    """The field's text, with its choices and its default where the text does not give them itself."""
    text, _, default = option.metadata["help"].partition(" Default: ")

    choices = option.metadata.get("choices", [])
    if not set(choices) <= set(re.findall(r"[\w-]+", text)):
        text += f" One of {', '.join(choices)}."

    if default:
        return f"{text} Default: {default}"
    if option.default is None:
        return text
    if isinstance(option.default, float):
        return f"{text} Default: {option.default:g}."
    return f"{text} Default: {str(option.default).lower()}."


def _metavar(option: Field[object]) -> str:
    if "choices" in option.metadata:
        return "NAME"
    if option.type in (int, int | None):
        return "N"
    if option.type in (float, float | None):
        return "X"
    return _METAVARS.get(option.name, "TEXT")


def training_arguments(options: argparse.Namespace) -> "KATrainingArguments":
    """Our flags and the Trainer's, parsed together."""
    import transformers

    from hf_ka.trainers.arguments import KATrainingArguments

    class Parser(transformers.HfArgumentParser):
        def error(self, message: str) -> None:
            raise HfKaError(f"{message[0].upper()}{message[1:]}.")

    names = [item.name for item in fields(KATrainingArguments)]
    ours = [f"--{name}={value}" for name, value in vars(options).items() if name in names and value is not None]
    parsed, unknown = Parser(KATrainingArguments, allow_abbrev=False).parse_known_args([*options.trainer_flags, *ours])
    if unknown:
        _refuse_second_value(unknown[0], options.trainer_flags)
        raise HfKaError(f"{unknown[0]} is no flag or setting. {_hint(unknown[0], names, options)}")

    if options.public:
        if parsed.hub_private_repo:
            raise HfKaError("Both --public and --hub-private-repo true are given. Leave one of them out.")
        parsed.hub_private_repo = False

    several_processes = int(os.environ.get("WORLD_SIZE", "1")) > 1
    if several_processes and not transformers.utils.is_torch_cuda_available():
        # Without these, processes on CPU would each train alone.
        parsed.use_cpu = True
        parsed.ddp_backend = parsed.ddp_backend or "gloo"

    try:
        args = KATrainingArguments(**{name: value for name, value in vars(parsed).items() if name in names})
    except (ValueError, ImportError) as error:
        raise HfKaError(first_line(error)) from error

    typed = [word.partition("=")[0].lstrip("-").replace("-", "_") for word in [*options.trainer_flags, *ours]]
    args._given = frozenset(typed)  # the parser has filled in all the others
    _check_reporting(args)
    _check_optimizer(args)
    return args


def _check_reporting(args: "KATrainingArguments") -> None:
    """The Trainer would find a missing package only once the first stage begins."""
    from transformers import integrations

    installed = integrations.get_available_reporting_integrations()
    known = integrations.integration_utils.INTEGRATION_TO_CALLBACK
    for name in args.report_to:
        if name not in known:
            raise HfKaError(f"--report-to takes none, all or one of {', '.join(known)}, not {name!r}.")
        # transformers has no test for Flyte in that list.
        is_installed = integrations.is_flytekit_available() if name == "flyte" else name in installed
        if not is_installed:
            raise HfKaError(f"--report-to {name} needs the {name} package. Install it, or leave the flag out.")


def _check_optimizer(args: "KATrainingArguments") -> None:
    """Likewise."""
    from transformers import Trainer

    try:
        Trainer.get_optimizer_cls_and_kwargs(args)
    except (ImportError, ValueError) as error:
        # Some optimisers, such as GaLore, can be set up only with the model. Their package is there by then.
        if "pass a" in str(error) and "model" in str(error):
            return
        raise HfKaError(f"--optim {args.optim.value} cannot be used: {first_line(error)}") from error


def _refuse_second_value(word: str, words: list[str]) -> None:
    """Such as the 2 of `--seed 1 2`, or of `seed: [1, 2]` in YAML."""
    if word.startswith("--") or word not in words:
        return

    last_place = max(place for place, other in enumerate(words) if other == word)
    flags_before = [flag for flag in words[:last_place] if flag.startswith("--")]
    if flags_before:
        raise HfKaError(f"{flags_before[-1]} takes a single value, and {word} is one too many.")


def _hint(unknown_flag: str, settings: list[str], options: argparse.Namespace) -> str:
    name = unknown_flag.lstrip("-").partition("=")[0].replace("-", "_")
    nearest = difflib.get_close_matches(name, [*settings, *vars(options)], n=1)
    if nearest:
        return f"Did you mean --{nearest[0].replace('_', '-')}?"
    return f"See `hf-ka {options.command} --help`."
