"""The families that load like the others, but would be trained or addressed wrongly if they were treated alike."""

import re
from pathlib import Path

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError

_T5GEMMA = "T5Gemma caps its logits, and hf-ka's loss does not"
# By model type: why a family's distributions can be neither trained nor learned from.
_TRANSLATE_ONLY = {
    "fsmt": "FSMT's tokenizer cannot turn target text into the ids of its target vocabulary",
    "t5gemma": _T5GEMMA,
    "t5gemma2": _T5GEMMA,
}
_SMALL100 = re.compile(r"small-?100(?![0-9a-z])|small100tokenizer", re.IGNORECASE)


def translates_only(config: PreTrainedConfig) -> bool:
    """Whether a model can be heard through its own `generate` alone."""
    return getattr(config, "model_type", None) in _TRANSLATE_ONLY


def check_trainable(config: PreTrainedConfig) -> None:
    if translates_only(config):
        reason = _TRANSLATE_ONLY[config.model_type]
        raise HfKaError(f"{reason}, so it cannot be a student. It can translate, and teach by its translations.")


def check_addressable(config: PreTrainedConfig | None, tokenizer: PreTrainedTokenizerBase) -> None:
    """SMaLL-100 has M2M100's config, and loads with M2M100's tokenizer, which puts the language codes elsewhere."""
    if not hasattr(tokenizer, "lang_code_to_id"):
        return

    origins = [Path(getattr(part, "name_or_path", "")) for part in (config, tokenizer)]
    names = [type(tokenizer).__name__, *(origin.name for origin in origins)]
    has_its_code = any(origin.name and (origin / "tokenization_small100.py").is_file() for origin in origins)
    if has_its_code or any(_SMALL100.search(name) for name in names):
        raise HfKaError(
            "SMaLL-100 is not supported: it takes its language codes otherwise than M2M100. "
            "To learn from it, call it in a function, and give that as Teacher(translate=...)."
        )
