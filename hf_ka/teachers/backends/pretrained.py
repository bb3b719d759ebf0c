"""A transformers model: a Hub id, a folder, or a model that the caller has loaded."""

from contextlib import AbstractContextManager
from pathlib import Path

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.models.loading import load_model, load_tokenizer, model_and_tokenizer, weights_digest
from hf_ka.models.locating import locate
from hf_ka.teachers.backends.encoder_decoder import EncoderDecoder
from hf_ka.teachers.backends.language_model import LanguageModel
from hf_ka.teachers.backends.protocol import Backend, Translator
from hf_ka.teachers.hashing import hash_files
from hf_ka.teachers.spec import TeacherSpec

_DTYPES = ("float32", "bfloat16", "float16", "auto")


class PretrainedBackend(Backend):
    def accepts(self, spec: TeacherSpec) -> bool:
        return isinstance(spec.model, str | torch.nn.Module)

    def fingerprint(self, spec: TeacherSpec) -> str | None:
        if isinstance(spec.model, torch.nn.Module):
            return weights_digest(spec.model)

        folder = Path(str(spec.model)).expanduser()
        if not folder.is_dir():
            return None  # a Hub id, or a folder that has gone
        return hash_files(file for file in locate(folder).iterdir() if file.suffix in (".safetensors", ".bin"))

    def load(self, spec: TeacherSpec, device: torch.device) -> AbstractContextManager[Translator]:
        model, tokenizer = _model_and_tokenizer(spec)
        if model.config.is_encoder_decoder:
            return EncoderDecoder(spec, model, tokenizer).on_device(device)
        return LanguageModel(spec, model, tokenizer).on_device(device)


def _dtype(spec: TeacherSpec) -> str:
    dtype = str(spec.dtype or "float32")
    if dtype not in _DTYPES:
        raise HfKaError(f"Its dtype must be one of {', '.join(_DTYPES)}, not {dtype!r}.")
    return dtype


def _model_and_tokenizer(spec: TeacherSpec) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if not isinstance(spec.model, str):
        return model_and_tokenizer(spec.model, spec.tokenizer, spec.trust_remote_code)

    commit = spec.pin_commit(spec.model)
    model = load_model(
        spec.model, commit, spec.trust_remote_code, dtype=_dtype(spec), device_map=spec.device_map, allow_causal=True
    )
    model.requires_grad_(False)
    tokenizer = spec.tokenizer or load_tokenizer(spec.model, commit, spec.trust_remote_code)
    return model_and_tokenizer(model, tokenizer, spec.trust_remote_code)
