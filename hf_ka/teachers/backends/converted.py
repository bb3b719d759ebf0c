"""Teachers that CTranslate2 runs: a folder that was converted for it, or a loaded model that we convert for speed."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.converted import ConvertedModel, load_converted
from hf_ka.models.converting import LOADERS, convert
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.directions import Direction, declared_languages
from hf_ka.models.greedy import supports_greedy_search
from hf_ka.models.locating import CONVERTED_WEIGHTS, is_converted
from hf_ka.teachers.backends.protocol import Abilities, Addressed, Backend, Translator, hash_files
from hf_ka.teachers.spec import TeacherSpec
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

_MOST_PARAMETERS = 1_500_000_000  # a converted model is a second copy in memory


def converted_copy(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> ConvertedModel | None:
    """The model in CTranslate2, at the same precision. None where it should stay with torch."""
    if not _is_convertible(model):
        return None

    try:
        with tempfile.TemporaryDirectory() as folder:
            convert(model, tokenizer, Path(folder), "float32")
            return ConvertedModel(Path(folder), model.config, model.generation_config, tokenizer, model.device)
    except Exception as error:  # whatever it is, it costs only speed
        logger.info("CTranslate2 cannot take this teacher, so torch decodes it: %s", first_line(error))
        return None


def _is_convertible(model: PreTrainedModel) -> bool:
    # On other systems, CTranslate2's OpenMP library and torch's can end the process when they meet.
    if sys.platform != "linux" or find_spec("ctranslate2") is None:
        return False
    if not isinstance(model, PreTrainedModel) or model.config.model_type not in LOADERS:
        return False

    is_plain = all(weight.device.type == "cpu" and weight.dtype == torch.float32 for weight in model.parameters())
    return is_plain and model.num_parameters() <= _MOST_PARAMETERS and supports_greedy_search(model)


# ----------------------------------------------------------------------------------------------------------------------
# The back end for a converted folder. It gives translations, and no distributions.


class ConvertedTranslator(Addressed):
    def __init__(self, spec: TeacherSpec, model: ConvertedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.spec = spec
        self.config = model.config
        self.tokenizer = tokenizer
        self._model = model

    def abilities(self) -> Abilities:
        # Counted as float32, so that a quantised model counts as the cheaper one that it is.
        parameters = _weights(self.spec).stat().st_size // 4
        return Abilities(parameters=parameters, declared_languages=declared_languages(self.tokenizer))

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        return self.search(direction, texts)

    def search(self, direction: Direction, texts: Sequence[str], num_beams: int = 1, max_length: int = 0) -> list[str]:
        codec = self.codec(direction)
        limit = max(generation_limit(self._model, expected=max(map(len, codec.encode_sources(texts)))), max_length)
        return translate(self._model, codec, texts, num_beams=num_beams, max_length=limit).texts


class CTranslate2Backend(Backend):
    def accepts(self, spec: TeacherSpec) -> bool:
        return is_converted(spec.model)

    def fingerprint(self, spec: TeacherSpec) -> str | None:
        return hash_files([_weights(spec)]) if _weights(spec).is_file() else None

    @contextmanager
    def load(self, spec: TeacherSpec, device: torch.device) -> Iterator[Translator]:
        if spec.device_map is not None:
            raise HfKaError("A CTranslate2 model runs on one device. Leave device_map out.")

        compute_type = str(spec.dtype or "default")
        model, tokenizer = load_converted(str(spec.model), spec.tokenizer, device, spec.trust_remote_code, compute_type)
        try:
            yield ConvertedTranslator(spec, model, tokenizer)
        finally:
            model.engine.unload_model()


def _weights(spec: TeacherSpec) -> Path:
    return Path(str(spec.model)).expanduser() / CONVERTED_WEIGHTS
