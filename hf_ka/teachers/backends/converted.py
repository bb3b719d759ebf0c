"""Teachers that CTranslate2 runs: a folder that was converted for it, or a loaded model that we convert for speed."""

import copy
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase, T5Config

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.codec import Codec, max_positions
from hf_ka.models.decoding import DEFAULT_MAX_LENGTH, length_batches, truncate_sources
from hf_ka.models.directions import Direction, declared_languages
from hf_ka.models.greedy import supports_greedy_search
from hf_ka.models.loading import load_tokenizer
from hf_ka.models.locating import optional_file
from hf_ka.models.memory import in_parts_that_fit
from hf_ka.progress import progress
from hf_ka.teachers.backends.protocol import Abilities, Addressed, Backend, Translator, hash_files
from hf_ka.teachers.spec import TeacherSpec
from hf_ka.terminal import get_logger

if TYPE_CHECKING:
    import ctranslate2

logger = get_logger(__name__)

# ----------------------------------------------------------------------------------------------------------------------
# Greedy decoding with CTranslate2, and converting a loaded model for it.

_BATCH_TOKENS = 4096
_MOST_PARAMETERS = 1_500_000_000  # a converted model is a second copy in memory

# CTranslate2's loader for each model type. Its own for Marian drops the <pad> row, which is wrong once that is trained.
_LOADERS = {
    "marian": "BartLoader",
    "bart": "BartLoader",
    "mbart": "MBartLoader",
    "m2m_100": "M2M100Loader",
    "t5": "T5Loader",
    "mt5": "MT5Loader",
}


def decode(
    engine: "ctranslate2.Translator", codec: Codec, sources: list[list[int]], limit: int, banned: Sequence[int] = ()
) -> list[str]:
    """The translations of tokenised sources. As in transformers, `limit` counts the decoder's first token too."""
    tokenizer = codec.tokenizer
    language_token = tokenizer.convert_ids_to_tokens(list(codec.generation_start().values()))
    suppressed = [[token] for token in tokenizer.convert_ids_to_tokens(list(banned))]

    def translate_rows(rows: Sequence[int]) -> list[str]:
        results = engine.translate_batch(
            [tokenizer.convert_ids_to_tokens(sources[row]) for row in rows],
            target_prefix=[language_token] * len(rows) if language_token else None,
            suppress_sequences=suppressed or None,
            beam_size=1,
            max_input_length=0,
            min_decoding_length=0,
            max_decoding_length=limit - 1,
        )
        outputs = [[token for token in result.hypotheses[0] if token not in language_token] for result in results]
        return codec.decode_targets([tokenizer.convert_tokens_to_ids(tokens) for tokens in outputs])

    batches = length_batches([len(source) for source in sources], _BATCH_TOKENS)
    translations = [""] * len(sources)
    with progress(desc="Translating", total=len(sources), unit="sentence") as bar:
        for rows, outputs in in_parts_that_fit(translate_rows, batches):
            for row, output in zip(rows, outputs, strict=True):
                translations[row] = output
            bar.update(len(rows))
    return translations


def convert(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> "ctranslate2.Translator | None":
    """The model as an engine at the same precision. None where it should stay with torch."""
    if not _is_convertible(model):
        return None

    try:
        import ctranslate2

        with tempfile.TemporaryDirectory() as folder:
            _save_converted(model, tokenizer, folder)
            return ctranslate2.Translator(folder, compute_type="float32", intra_threads=torch.get_num_threads())
    except Exception as error:  # whatever it is, it costs only speed
        logger.info("CTranslate2 cannot take this teacher, so torch decodes it: %s", first_line(error))
        return None


def _is_convertible(model: PreTrainedModel) -> bool:
    # On other systems, CTranslate2's OpenMP library and torch's can end the process when they meet.
    if sys.platform != "linux" or find_spec("ctranslate2") is None:
        return False
    if not isinstance(model, PreTrainedModel) or model.config.model_type not in _LOADERS:
        return False

    is_plain = all(weight.device.type == "cpu" and weight.dtype == torch.float32 for weight in model.parameters())
    return is_plain and model.num_parameters() <= _MOST_PARAMETERS and supports_greedy_search(model)


def _save_converted(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: str) -> None:
    from ctranslate2.converters import transformers as loaders

    # The loaders write into the config, which may be the user's.
    model = copy.copy(model)
    model.config = copy.deepcopy(model.config)
    model.config.normalize_before = model.config.model_type == "mbart"
    model.config.normalize_embedding = model.config.model_type != "marian"
    model.config.tokenizer_class = type(tokenizer).__name__

    with torch.no_grad():
        spec = getattr(loaders, _LOADERS[model.config.model_type])()(model, tokenizer)
    spec.config.bos_token = spec.config.bos_token or tokenizer.eos_token
    spec.validate()
    spec.optimize()
    spec.save(folder)


# ----------------------------------------------------------------------------------------------------------------------
# The back end for a converted folder. It gives translations, and no distributions.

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
            _try_one_token(engine, tokenizer)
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


def _try_one_token(engine: "ctranslate2.Translator", tokenizer: PreTrainedTokenizerBase) -> None:
    """CTranslate2 loads cuBLAS only at its first translation, which may come hours into a run."""
    try:
        engine.translate_batch([[tokenizer.eos_token]], beam_size=1, max_decoding_length=1)
    except RuntimeError as error:
        problem = f"CTranslate2 says: {first_line(error)}"
        if "cublas" in problem.lower() and "not found" in problem:
            problem += (
                ". It needs cuBLAS 12, whichever CUDA torch uses. Run `pip install nvidia-cublas-cu12`, and add that "
                "package's folder nvidia/cublas/lib to LD_LIBRARY_PATH. Or give the original model as the teacher."
            )
        raise HfKaError(problem) from error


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
