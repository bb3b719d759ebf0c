"""`--config`: a YAML file with the same keys as the flags."""

import argparse
import json
from pathlib import Path

from hf_ka.errors import HfKaError

_REPEATABLE = ("teacher", "train", "dev", "test", "old", "new", "language_code")


def apply_config(options: argparse.Namespace, *required: str) -> None:
    """Fill in from `--config` what no flag gave, then insist on `required`."""
    config = _read_config(options.config) if options.config else {}

    trainer_flags = []
    for key, value in config.items():
        if not hasattr(options, key):
            trainer_flags += _as_flag(key, value)
        elif getattr(options, key) is None:
            setattr(options, key, _as_option(key, value))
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
    except yaml.YAMLError as error:
        raise HfKaError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise HfKaError(f"{path} must hold `key: value` lines, with the flags' names as keys.")

    config = {}
    for written, value in content.items():
        key = "teacher" if written == "teachers" else str(written).replace("-", "_")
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
        return [f"--{key}", json.dumps(value)]
    return [f"--{key}", str(value)]


def _as_option(key: str, value: object) -> object:
    """The value of one of our flags, as argparse would give it."""
    if isinstance(value, dict) and key != "teacher":
        return [f"{name}={item}" for name, item in value.items()]
    if key in _REPEATABLE and not isinstance(value, list):
        return [value]
    return value
