"""Any torch module that returns logits. Once wrapped, it works as an encoder-decoder does."""

from contextlib import AbstractContextManager

import torch
from transformers import PretrainedConfig

from hf_ka.models.loading import model_and_tokenizer, weights_digest
from hf_ka.models.modules import WrappedModule
from hf_ka.teachers.backends.encoder_decoder import EncoderDecoder
from hf_ka.teachers.backends.protocol import Backend, Translator
from hf_ka.teachers.spec import TeacherSpec


class TorchModuleBackend(Backend):
    def accepts(self, spec: TeacherSpec) -> bool:
        is_stock = isinstance(getattr(spec.model, "config", None), PretrainedConfig)
        return isinstance(spec.model, torch.nn.Module) and not is_stock

    def fingerprint(self, spec: TeacherSpec) -> str:
        assert isinstance(spec.model, torch.nn.Module)
        return weights_digest(spec.model)

    def load(self, spec: TeacherSpec, device: torch.device) -> AbstractContextManager[Translator]:
        module, tokenizer = model_and_tokenizer(spec.model, spec.tokenizer, spec.trust_remote_code)
        return EncoderDecoder(spec, WrappedModule(module, tokenizer), tokenizer).on_device(device)
