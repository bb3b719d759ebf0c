"""Teachers that are torch models: an encoder-decoder, a language model, or any module that returns logits."""

import gc
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

import torch
from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.models.codec import Codec
from hf_ka.models.converted import ConvertedModel
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.directions import Direction, UnknownPair, declared_languages
from hf_ka.models.families import translates_only
from hf_ka.models.loading import load_model, load_tokenizer, model_and_tokenizer, weights_digest
from hf_ka.models.locating import locate
from hf_ka.models.memory import is_spread_out, stop_taking_turns, take_turn
from hf_ka.models.modules import WrappedModule
from hf_ka.models.prompting import Message, complete, template_codes, wants_language_codes
from hf_ka.models.varieties import closest_code, full_name, standard_form
from hf_ka.teachers.backends.converted import converted_copy
from hf_ka.teachers.backends.protocol import Abilities, Addressed, Backend, DistributionModel, Translator, hash_files
from hf_ka.teachers.spec import TeacherSpec
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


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
            take_turn(self.model, device)
        try:
            yield self
        finally:
            if movable and isinstance(self.spec.model, torch.nn.Module):
                stop_taking_turns(self.model).to(home)
            self._release_model()
            if device.type == "cuda":
                torch.cuda.empty_cache()

    def _release_model(self) -> None:
        remains = weakref.ref(self.model)
        self.model = None
        held_by_cycles = remains() not in (None, self.spec.model)
        if held_by_cycles:
            gc.collect()


# ----------------------------------------------------------------------------------------------------------------------
# An encoder-decoder: the kind of teacher that gives distributions as well as translations.

WORTH_CONVERTING = 256  # sentences at once
_PROBE_SIZE = 8
_PROBE_LIMIT = 16  # tokens


class EncoderDecoder(ModelTranslator, Addressed):
    def __init__(self, spec: TeacherSpec, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(spec, model, tokenizer)
        self._engine_agrees: dict[Direction, bool] = {}

    def distributions(self) -> DistributionModel | None:
        return None if translates_only(self.config) else self

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        return self.search(direction, texts)

    def search(self, direction: Direction, texts: Sequence[str], num_beams: int = 1, max_length: int = 0) -> list[str]:
        codec = self.codec(direction)
        sources = codec.encode_sources(texts)
        limit = max(generation_limit(self.model, expected=max(map(len, sources))), max_length)

        converts = len(texts) >= WORTH_CONVERTING and self._can_use_engine(codec, texts[:_PROBE_SIZE])
        model = self._engine if converts else self.model
        return translate(model, codec, texts, num_beams=num_beams, max_length=limit).texts

    @cached_property
    def _engine(self) -> ConvertedModel | None:
        return converted_copy(self.model, self.tokenizer)

    def _can_use_engine(self, codec: Codec, probe: Sequence[str]) -> bool:
        """A conversion can go wrong in silence, so it must first write what torch writes."""
        if self._engine is None:
            return False

        if codec.direction not in self._engine_agrees:
            expected = translate(self.model, codec, probe, max_length=_PROBE_LIMIT).texts
            agrees = translate(self._engine, codec, probe, max_length=_PROBE_LIMIT).texts == expected
            self._engine_agrees[codec.direction] = agrees
            if not agrees:
                logger.info("%s translates otherwise in CTranslate2, so torch decodes it.", self.spec.name)
        return self._engine_agrees[codec.direction]

    def _release_model(self) -> None:
        vars(self).pop("_engine", None)
        super()._release_model()


# ----------------------------------------------------------------------------------------------------------------------
# A decoder-only language model, which translates after a prompt.

DEFAULT_PROMPT = "Translate from {source_lang} into {target_lang}.\n{source_lang}: {source}\n{target_lang}:"


class LanguageModel(ModelTranslator):
    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        return complete(self.model, self.tokenizer, self._messages(direction, texts), texts)

    def refusal(self, direction: Direction) -> str | None:
        try:
            if direction.source_lang and wants_language_codes(self.tokenizer):
                self._codes(direction)
        except UnknownPair as error:
            return str(error)
        return None

    def _messages(self, direction: Direction, texts: Sequence[str]) -> Sequence[Message]:
        if not wants_language_codes(self.tokenizer):
            template = self.spec.prompt_for(direction, DEFAULT_PROMPT)
            return [template.replace("{source}", text) for text in texts]

        # Its chat template writes the instruction itself.
        self.spec.require_languages(direction)
        template = self.spec.prompt_for(direction, "{source}")
        codes = self._codes(direction)
        return [[{"type": "text", **codes, "text": template.replace("{source}", text)}] for text in texts]

    def _codes(self, direction: Direction) -> dict[str, str]:
        return {
            "source_lang_code": self.spec.source_code or self._code_for(direction.source_lang, "source_code"),
            "target_lang_code": self.spec.target_code or self._code_for(direction.target_lang, "target_code"),
        }

    def _code_for(self, label: str, option: str) -> str:
        table = template_codes(self.tokenizer)
        code = closest_code(label, table) if table else str(standard_form(label) or label)
        if code is None:
            raise UnknownPair(f"Its chat template has no code for {full_name(label)}.", f"Choose one with {option}.")
        return code


# ----------------------------------------------------------------------------------------------------------------------
# The back end for a transformers model: a Hub id, a folder, or a model that the caller has loaded.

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


# ----------------------------------------------------------------------------------------------------------------------
# The back end for any torch module that returns logits. Once wrapped, it works as an encoder-decoder does.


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
