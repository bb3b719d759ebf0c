"""Greedy decoding with CTranslate2, and converting a loaded model for it."""

import copy
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import first_line
from hf_ka.models.codec import Codec
from hf_ka.models.decoding import length_batches
from hf_ka.models.greedy import supports_greedy_search
from hf_ka.models.memory import in_parts_that_fit
from hf_ka.progress import progress
from hf_ka.terminal import get_logger

if TYPE_CHECKING:
    import ctranslate2

logger = get_logger(__name__)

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
