"""Which of a model's files are uploaded. They come from a fixed list, so nothing else in the folder can leak."""

import json
import re
from pathlib import Path

from hf_ka.errors import HfKaError, first_line
from hf_ka.files import JsonObject, json_text

Files = dict[str, Path | bytes]  # by name in the repository: a file on disk, or the content itself

_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_CONFIGS = ("config.json", "generation_config.json", "tokenizer_config.json")
_UPLOADED_UNCHANGED = (
    "added_tokens.json",
    "merges.txt",
    "model.safetensors.index.json",
    "sentencepiece.bpe.model",
    "source.spm",
    "special_tokens_map.json",
    "spiece.model",
    "spm.model",
    "target.spm",
    "target_vocab.json",
    "tokenizer.json",
    "tokenizer.model",
    "vocab-src.json",
    "vocab-tgt.json",
    "vocab.json",
    "vocab.txt",
)

# Paths and tokens that were given to `from_pretrained`, and that transformers saves back into a config.
_LOCAL_KEY = re.compile(r"(.*_)?(file|path|dir|spm)|vocab|merges|token|use_auth_token|hub_token")
_MODULE_IN_AUTO_MAP = re.compile(r'"(\w+)\.\w+"')
_RELATIVE_IMPORT = re.compile(r"^\s*from \.(\w+) import", re.MULTILINE)


def is_model_file(name: str) -> bool:
    """Whether a file of this name holds weights, a config or a part of a tokenizer."""
    return name in _CONFIGS or name in _UPLOADED_UNCHANGED or bool(_WEIGHTS.fullmatch(name))


def holds_whole_model(folder: Path) -> bool:
    """To make room, the user may have deleted a student, or only its weights."""
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def weight_files(folder: Path) -> Files:
    """The model's safetensors file, or its shards."""
    files: Files = {path.name: path for path in sorted(folder.glob("*")) if _WEIGHTS.fullmatch(path.name)}
    if not files:
        raise HfKaError(f"{folder} holds no model.safetensors. Load the model, and save it with save_pretrained.")
    return files


def model_files(folder: Path) -> Files:
    """All that is needed to load the model: weights, tokenizer, configs without local paths, and its own code."""
    files = weight_files(folder)

    for name in _UPLOADED_UNCHANGED:
        if (folder / name).is_file():
            files[name] = folder / name

    for name in _CONFIGS:
        if (folder / name).is_file():
            config = public_config(folder / name)
            files[name] = json_text(config).encode()
            files.update(_own_code(folder, config))
    return files


def public_config(path: Path) -> JsonObject:
    """A config file's content, without local paths and tokens."""
    try:
        return _without_local_keys(json.loads(path.read_text("utf-8-sig")))
    except ValueError as error:
        raise HfKaError(f"{path} is damaged ({first_line(error)}). Save the model again.") from error


def _without_local_keys(config: JsonObject) -> JsonObject:
    cleaned: JsonObject = {}
    for key, value in config.items():
        is_local = isinstance(value, str) and _LOCAL_KEY.fullmatch(key)
        if isinstance(value, dict):
            cleaned[key] = _without_local_keys(value)
        elif not is_local:
            cleaned[key] = value
    return cleaned


def _own_code(folder: Path, config: JsonObject) -> Files:
    """The modules that a model with its own architecture names, and those that they import."""
    files: Files = {}
    pending = _MODULE_IN_AUTO_MAP.findall(json.dumps(config.get("auto_map", {})))
    while pending:
        path = folder / f"{pending.pop(0)}.py"
        if path.name not in files and path.is_file():
            files[path.name] = path
            pending += sorted(_RELATIVE_IMPORT.findall(path.read_text("utf-8")))
    return files
