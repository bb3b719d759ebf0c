"""`--config`: a YAML file with the same keys as the flags."""

import argparse
import json
from pathlib import Path

from hf_ka.errors import HfKaError

# The arguments of `Teacher` that are text.
_TEACHER_TEXTS = """
    model tokenizer revision prefix source_code target_code prompt name pairs translations dtype endpoint api_key_env
""".split()  # noqa: SIM905


def apply_config(options: argparse.Namespace, *required: str) -> None:
    """Fill in from `--config` what no flag gave, then insist on `required`."""
    config = _read_config(options.config) if options.config else {}
    # A setting's first flag is the one that takes a value; `--no-adapt` follows `--adapt`.
    flags = {action.dest: action for action in reversed(options.parser._actions)}

    trainer_flags = []
    for key, value in config.items():
        if not hasattr(options, key):
            trainer_flags += _as_flag(key, value)
        elif key in flags and getattr(options, key) == flags[key].default:
            setattr(options, key, _as_option(flags[key], value, f"`{key}` in {options.config}"))
    # argparse lets the last of two flags win, so the file's come first.
    options.trainer_flags = trainer_flags + options.trainer_flags

    missing = [f"--{name.replace('_', '-')}" for name in required if not getattr(options, name)]
    if missing:
        raise HfKaError(f"Missing {', '.join(missing)}. See `hf-ka {options.command} --help`.")


def _read_config(path: str) -> dict[str, object]:
    import yaml

    try:
        content = yaml.safe_load(Path(path).expanduser().read_bytes()) or {}
    except FileNotFoundError as error:
        raise HfKaError(f"There is no config file {path}. Check the path.") from error
    except (yaml.YAMLError, ValueError) as error:  # an impossible date is a ValueError
        raise HfKaError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise HfKaError(f"{path} must hold `key: value` lines, with the flags' names as keys.")

    config = {}
    for written, value in content.items():
        key = str(written).replace("-", "_")
        if value is False and key.endswith(("_lang", "_strategy")):  # YAML reads `no`, as in Norwegian, as false
            value = "no"
        if value is not None:
            config[key] = value
    return config


def _as_flag(key: str, value: object) -> list[str]:
    """A setting of the Trainer's, as it would be typed."""
    if isinstance(value, list):
        return [f"--{key}", *map(str, value)]
    if isinstance(value, dict):
        return [f"--{key}", json.dumps(value, default=str)]
    return [f"--{key}", str(value)]


def _as_option(flag: argparse.Action, value: object, where: str) -> object:
    """The value of one of our flags, as argparse would give it. `where` names the key, for messages."""
    if flag.dest == "teacher":
        return [_as_teacher(item, where) for item in _as_list(value)]
    if flag.dest == "columns" and isinstance(value, list):
        return [_as_word(flag, item, where) for item in value]

    if flag.nargs == "+" and isinstance(value, dict):
        return [f"{name}={_as_word(flag, item, where)}" for name, items in value.items() for item in _as_list(items)]
    if flag.nargs == "+":
        return [_as_word(flag, item, where) for item in _as_list(value)]

    if flag.nargs == 0:  # a switch
        if not isinstance(value, bool):
            raise HfKaError(f"{where} must be true or false, not {value!r}.")
        return value
    return _as_word(flag, value, where)


def _as_teacher(value: object, where: str) -> object:
    """A name, or a mapping of `Teacher`'s arguments."""
    if not isinstance(value, dict):
        return _as_text(value, where)

    arguments = {}
    for key, item in value.items():
        if item is None or key not in _TEACHER_TEXTS:
            arguments[key] = item
        elif key in ("pairs", "translations") and isinstance(item, list):
            arguments[key] = [_as_text(one, f"`{key}` of {where}") for one in item]
        else:
            arguments[key] = _as_text(item, f"`{key}` of {where}")
    return arguments


def _as_text(value: object, where: str) -> str:
    """One value, as if it had been typed: `encoding: 1252` is the text 1252."""
    if value is None or isinstance(value, list | dict | set | tuple | bytes):
        raise HfKaError(f"{where} takes a single value here, not {value!r}.")
    return str(value)


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _as_word(flag: argparse.Action, value: object, where: str) -> object:
    """One value, converted and checked as the flag would."""
    text = _as_text(value, where)

    word: object = text
    if callable(flag.type):
        try:
            word = flag.type(text)
        except (ValueError, argparse.ArgumentTypeError) as error:
            kind = "a whole number" if flag.type is int else "a valid number"
            raise HfKaError(f"{where} must be {kind}, not {value!r}.") from error

    if flag.choices is not None and word not in flag.choices:
        raise HfKaError(f"{where} must be one of {', '.join(map(str, flag.choices))}, not {value!r}.")
    return word
