"""What the teachers that are torch models share: moving to the device, and leaving its memory again."""

import gc
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.models.directions import declared_languages
from hf_ka.models.memory import is_spread_out
from hf_ka.teachers.backends.protocol import Abilities, Translator
from hf_ka.teachers.spec import TeacherSpec


class ModelTranslator(Translator):
    """A translator that holds a model and its tokenizer."""

    def __init__(self, spec: TeacherSpec, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.spec = spec
        self.model = model
        self.config = model.config
        self.tokenizer = tokenizer

    def abilities(self) -> Abilities:
        parameters = sum(parameter.numel() for parameter in self.model.parameters())
        return Abilities(parameters=parameters, declared_languages=declared_languages(self.tokenizer))

    @contextmanager
    def on_device(self, device: torch.device) -> Iterator[Translator]:
        """Afterwards the model's memory is free, and a model that the caller gave is back where it was."""
        home = self.model.device
        movable = not (self.spec.device_map or getattr(self.model, "hf_device_map", None) or is_spread_out(self.model))
        if movable:
            self.model.to(device)
        try:
            yield self
        finally:
            if movable and isinstance(self.spec.model, torch.nn.Module):
                self.spec.model.to(home)
            self._release_model()
            if device.type == "cuda":
                torch.cuda.empty_cache()

    def _release_model(self) -> None:
        remains = weakref.ref(self.model)
        self.model = None
        held_by_cycles = remains() not in (None, self.spec.model)
        if held_by_cycles:
            gc.collect()
