"""Load models and tokenizers with errors that name the cause, and save them so that stock transformers agrees."""

import copy
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.locating import loaded_revision, locate

# A Hub id, the path of a folder, or the thing itself, already loaded.
ModelSource: TypeAlias = str | os.PathLike[str] | PreTrainedModel
TokenizerSource: TypeAlias = str | os.PathLike[str] | PreTrainedTokenizerBase


@contextmanager
def no_bars() -> Iterator[None]:
    """A run loads and saves often, and each time would leave a finished bar. Downloads keep theirs."""
    before = logging.set_tqdm_hook(lambda make, args, kwargs: make(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(before)


def _from_pretrained(auto: Any, what: str, name: str | Path, revision: str | None, **options: Any) -> Any:
    path = Path(name).expanduser()
    # A tokenizer may have a folder to itself.
    folder = path if auto is AutoTokenizer and (path / "tokenizer_config.json").is_file() else locate(name, revision)
    local = path.is_dir()
    try:
        with no_bars():
            return auto.from_pretrained(str(folder if local else name), revision=None if local else revision, **options)
    except MemoryError:
        raise
    except Exception as error:  # a stranger's files fail in every way
        if "trust_remote_code" in str(error):
            raise HfKaError(f"{name} needs to run its own code. If you trust it, set trust_remote_code.") from error
        raise HfKaError(f"The {what} of {name} cannot be loaded: {first_line(error)}") from error


def load_tokenizer(name: str | Path, revision: str | None = None, trust_remote_code: bool = False) -> Any:
    tokenizer = _from_pretrained(AutoTokenizer, "tokenizer", name, revision, trust_remote_code=trust_remote_code)
    # Without its files, a tokenizer class loads with the special tokens alone.
    if len(tokenizer) <= len(set(tokenizer.all_special_tokens)) + 1:
        raise HfKaError(f"{name} holds no tokenizer files. Save the tokenizer beside the model.")
    return tokenizer


def load_model(
    name: str | Path,
    revision: str | None = None,
    trust_remote_code: bool = False,
    *,
    dtype: torch.dtype | str = torch.float32,
    allow_causal: bool = False,
) -> Any:
    """A translation model in eval mode. float32 by default: half-precision weights go non-finite under AdamW."""
    config = _from_pretrained(AutoConfig, "config", name, revision, trust_remote_code=trust_remote_code)
    if not config.is_encoder_decoder and not allow_causal:
        raise HfKaError(f"{name} is a {config.model_type} model. Name an encoder-decoder, such as Marian or T5.")
    auto = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    model, info = _from_pretrained(
        auto, "weights", name, revision, trust_remote_code=trust_remote_code, dtype=dtype, output_loading_info=True
    )
    if missing := sorted(key for key in info["missing_keys"] if "final_logits_bias" not in key):
        raise HfKaError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}. Name a whole checkpoint.")
    freeze_positions(model)
    return model.eval()


def model_and_tokenizer(model: Any, tokenizer: Any = None, trust_remote_code: bool = False) -> tuple[Any, Any]:
    """Accept a Hub id, a folder or a model, and find the tokenizer that goes with it."""
    if isinstance(model, str | os.PathLike):
        tokenizer = str(model) if tokenizer is None else tokenizer
        model = load_model(str(model), trust_remote_code=trust_remote_code)
    elif tokenizer is None:
        if not (name := getattr(model, "name_or_path", "")):
            raise HfKaError("This model was not loaded from a folder or the Hub, so pass its tokenizer too.")
        tokenizer = load_tokenizer(name, loaded_revision(model), trust_remote_code)
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = load_tokenizer(str(tokenizer), trust_remote_code=trust_remote_code)
    return model, tokenizer


def freeze_positions(model: torch.nn.Module) -> None:
    """Marian's sinusoids load as trainable and are never saved, so training them would not survive a reload."""
    for module in model.modules():
        if "Sinusoidal" in type(module).__name__:
            module.requires_grad_(False)


def save_model(model: Any, tokenizer: Any, folder: str | Path, max_length: int | None = None) -> None:
    """Write what the Auto classes need. `max_length` fills in for a model that would stop near 20 tokens."""
    original = model.generation_config
    model.generation_config = settings = copy.deepcopy(original)
    if max_length and settings.max_new_tokens is None and (settings.max_length or 0) <= 20:
        settings.max_length = max_length
        settings._from_model_config = False
    try:
        with no_bars():
            model.save_pretrained(folder)
    finally:
        model.generation_config = original
    tokenizer.save_pretrained(folder)


def weights_digest(model: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
