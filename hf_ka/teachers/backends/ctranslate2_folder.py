"""An encoder-decoder that was converted for CTranslate2. It gives translations, and no distributions."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from transformers import AutoConfig, PreTrainedConfig, PreTrainedTokenizerBase, T5Config

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.codec import max_positions
from hf_ka.models.decoding import DEFAULT_MAX_LENGTH, truncate_sources
from hf_ka.models.directions import Direction, declared_languages
from hf_ka.models.loading import load_tokenizer
from hf_ka.models.locating import optional_file
from hf_ka.teachers.backends.addressing import Addressed
from hf_ka.teachers.backends.ctranslate2_engine import decode
from hf_ka.teachers.backends.protocol import Abilities, Backend, Translator
from hf_ka.teachers.hashing import hash_files
from hf_ka.teachers.spec import TeacherSpec

if TYPE_CHECKING:
    import ctranslate2


_WEIGHTS = "model.bin"
_USUAL_POSITIONS = 512  # a converted folder does not say how many it has


class ConvertedModel(Addressed):
    def __init__(
        self,
        spec: TeacherSpec,
        engine: "ctranslate2.Translator",
        config: PreTrainedConfig,
        tokenizer: PreTrainedTokenizerBase,
    ) -> None:
        self.spec = spec
        self.config = config
        self.tokenizer = tokenizer
        self._engine = engine

    def abilities(self) -> Abilities:
        # Counted as float32, so that a quantised model counts as the cheaper one that it is.
        parameters = (_folder(self.spec) / _WEIGHTS).stat().st_size // 4
        return Abilities(parameters=parameters, declared_languages=declared_languages(self.tokenizer))

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        return self.translate_at_least(direction, texts, 0)

    def translate_at_least(self, direction: Direction, texts: Sequence[str], max_length: int) -> list[str]:
        codec = self.codec(direction)
        positions = max_positions(self.config) or _USUAL_POSITIONS
        sources, _ = truncate_sources(codec.encode_sources(texts), positions)
        longest = max(len(source) for source in sources)
        limit = min(max(DEFAULT_MAX_LENGTH, longest * 3 // 2, max_length), positions)
        return decode(self._engine, codec, sources, limit)


class CTranslate2Backend(Backend):
    def accepts(self, spec: TeacherSpec) -> bool:
        return isinstance(spec.model, str) and os.path.isfile(_folder(spec) / _WEIGHTS)

    def fingerprint(self, spec: TeacherSpec) -> str | None:
        weights = _folder(spec) / _WEIGHTS
        return hash_files([weights]) if weights.is_file() else None

    @contextmanager
    def load(self, spec: TeacherSpec, device: torch.device) -> Iterator[Translator]:
        if spec.device_map is not None:
            raise HfKaError("A CTranslate2 model runs on one device. Leave device_map out.")

        tokenizer = _tokenizer(spec)
        _check_vocabulary(_folder(spec), tokenizer)
        engine = _engine(spec, device)
        try:
            yield ConvertedModel(spec, engine, _config(tokenizer), tokenizer)
        finally:
            engine.unload_model()


def _folder(spec: TeacherSpec) -> Path:
    return Path(str(spec.model)).expanduser()


def _engine(spec: TeacherSpec, device: torch.device) -> "ctranslate2.Translator":
    try:
        import ctranslate2
    except ImportError as error:
        raise HfKaError("A converted model needs the `ctranslate2` extra. Run: pip install ctranslate2") from error

    on_gpu = device.type == "cuda"
    try:
        return ctranslate2.Translator(
            str(_folder(spec)),
            device="cuda" if on_gpu else "cpu",
            device_index=(device.index or 0) if on_gpu else 0,
            compute_type=spec.dtype or "default",
            intra_threads=torch.get_num_threads(),
        )
    except (RuntimeError, ValueError) as error:
        raise HfKaError(f"CTranslate2 says: {first_line(error)}") from error


def _tokenizer(spec: TeacherSpec) -> PreTrainedTokenizerBase:
    if isinstance(spec.tokenizer, PreTrainedTokenizerBase):
        return spec.tokenizer

    if spec.tokenizer is None and not (_folder(spec) / "tokenizer_config.json").is_file():
        raise HfKaError("Its folder holds no tokenizer. Name the model that it was converted from as its `tokenizer`.")
    return load_tokenizer(str(spec.tokenizer or spec.model), trust_remote_code=spec.trust_remote_code)


def _check_vocabulary(folder: Path, tokenizer: PreTrainedTokenizerBase) -> None:
    """CTranslate2 reads a piece that it lacks as <unk>, so another model's tokenizer would go unnoticed."""
    vocabulary_file = folder / "shared_vocabulary.json"
    if not vocabulary_file.is_file():
        return

    known = set(json.loads(vocabulary_file.read_text("utf-8")))
    unknown = tokenizer.get_vocab().keys() - known - set(tokenizer.all_special_tokens)
    if unknown:
        raise HfKaError(f"It lacks {len(unknown)} of its tokenizer's pieces. Give the tokenizer of the original model.")


def _config(tokenizer: PreTrainedTokenizerBase) -> PreTrainedConfig:
    """The original model's config, if it lies beside the tokenizer. Else it matters only whether it is a T5."""
    origin = Path(tokenizer.name_or_path)
    has_config = (origin / "config.json").is_file() or not origin.is_dir()
    config_file = optional_file(tokenizer.name_or_path, "config.json") if has_config else None
    if config_file is not None and "model_type" in json.loads(config_file.read_text("utf-8")):
        return AutoConfig.from_pretrained(config_file.parent, trust_remote_code=False)

    if type(tokenizer).__name__.startswith("T5"):
        return T5Config()
    return PreTrainedConfig(pad_token_id=tokenizer.pad_token_id)
