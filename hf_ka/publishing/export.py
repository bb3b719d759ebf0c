"""What may leave the machine: a list of a model's files, and records without local paths."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hf_ka.errors import HfKaError, first_line
from hf_ka.files import json_text
from hf_ka.history.history import History

WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_CONFIGS = ("config.json", "generation_config.json", "tokenizer_config.json")
_AS_THEY_ARE = {
    *("model.safetensors.index.json", "tokenizer.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "target_vocab.json", "vocab-src.json", "vocab-tgt.json", "vocab.txt", "merges.txt"),
    *("source.spm", "target.spm", "spiece.model", "sentencepiece.bpe.model", "tokenizer.model", "spm.model"),
}
# Arguments of `from_pretrained` that transformers saves back into a config.
_LOCAL_KEY = re.compile(r"(.*_)?(file|path|dir|spm)|vocab|merges|token|use_auth_token|hub_token")

Files = dict[str, Path | bytes]


def is_model_file(name: str) -> bool:
    return name in _CONFIGS or name in _AS_THEY_ARE or bool(WEIGHTS.fullmatch(name))


def repo_of(model: Mapping[str, Any]) -> str:
    return model.get("repo") or model["name"]


def is_on_hub(model: Mapping[str, Any]) -> bool:
    """For the record of a student or a teacher. `models/big` could be either; only the Hub gives a revision."""
    return bool(model.get("revision") and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", repo_of(model), re.ASCII))


def weight_files(folder: Path) -> Files:
    found: Files = {path.name: path for path in sorted(folder.glob("*")) if WEIGHTS.fullmatch(path.name)}
    if not found:
        raise HfKaError(f"{folder} holds no model.safetensors. Load the model, and save it with save_pretrained.")
    return found


def model_files(folder: Path) -> Files:
    files = weight_files(folder) | {name: folder / name for name in sorted(_AS_THEY_ARE) if (folder / name).is_file()}
    for name in (name for name in _CONFIGS if (folder / name).is_file()):
        try:
            config = json.loads((folder / name).read_text("utf-8-sig"))
        except ValueError as error:
            raise HfKaError(f"{folder / name} is damaged ({first_line(error)}). Save the model again.") from error
        files[name] = json_text(_without_local_keys(config)).encode()
        files |= {path.name: path for path in _own_code(folder, config)}
    return files


def _without_local_keys(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    kept = (key for key, value in config.items() if not (isinstance(value, str) and _LOCAL_KEY.fullmatch(key)))
    return {key: _without_local_keys(config[key]) for key in kept}


def _own_code(folder: Path, config: Mapping[str, Any]) -> Iterator[Path]:
    """The modules that a model with its own architecture names, and those that they import."""
    names = re.findall(r'"(\w+)\.\w+"', json.dumps(config.get("auto_map", {})))
    for name in names:
        if (path := folder / f"{name}.py").is_file():
            yield path
            names += sorted(set(re.findall(r"^\s*from \.(\w+) import", path.read_text("utf-8"), re.M)) - set(names))


def public_history(history: History) -> History:
    """A copy in which local models and files go by their base names."""
    record = history.to_dict()
    for run in (*record["lineage"], record):
        teachers = [stage["teacher"] for stage in run["stages"] if stage["teacher"]]
        local = [model.get("name", "") for model in (run["student"], *teachers) if not is_on_hub(model)]
        names = {name: _base_name(name) for name in sorted(local, key=len, reverse=True)}
        for model in (run["student"], *teachers):
            if model.get("name") in names and not is_on_hub(model):
                model.update(name=names[model["name"]], revision=None)
        if run["vocabulary"]:
            run["vocabulary"]["base_model"] = run["student"].get("name", "")
        for stage in run["stages"]:
            _clean_stage(stage, names)
    return History.from_dict(record)


def _base_name(name: str) -> str:
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1]


def _clean_stage(stage: dict[str, Any], names: Mapping[str, str]) -> None:
    # An error message can quote any path or sentence, and a prompt can hold examples.
    if stage["status"] == "failed":
        stage["reason"] = "The teacher could not be used."
    if stage["teacher"]:
        stage["teacher"]["options"].pop("prompt", None)
    for record, key in ((stage, "reason"), (stage["screening"], "reason"), (stage["screening"], "teacher")):
        for name, short in names.items() if record else ():
            record[key] = record[key].replace(name, short)
