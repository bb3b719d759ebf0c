"""Load models and tokenizers with errors that name the cause, and save them so that stock transformers agrees."""

import copy
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from logging import LogRecord
from pathlib import Path
from typing import NoReturn, TypeAlias
from unittest import mock

import torch
from accelerate.utils import patch_environment
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.integrations import hub_kernels
from transformers.utils import logging

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.decoding import STOCK_MAX_LENGTH
from hf_ka.models.families import has_stale_head, tie_stale_head, warn_of_stale_head
from hf_ka.models.locating import is_converted, loaded_revision, locate, outlasts_busy_hub
from hf_ka.models.memory import with_values

# A Hub id, the path of a folder, or the thing itself, already loaded.
ModelSource: TypeAlias = str | os.PathLike[str] | PreTrainedModel
TokenizerSource: TypeAlias = str | os.PathLike[str] | PreTrainedTokenizerBase
DeviceMap: TypeAlias = str | dict[str, str | int]  # as `from_pretrained` takes it


@contextmanager
def no_bars() -> Iterator[None]:
    """Hide the progress bars of transformers. Downloads keep theirs.

    A run loads and saves often, and each time would leave a finished bar.
    """

    def hidden_bar(make_bar: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        return make_bar(*args, **{**kwargs, "disable": True})

    hook_before = logging.set_tqdm_hook(hidden_bar)
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook_before)


@contextmanager
def _loading(part: str, name: str | Path) -> Iterator[None]:
    """Around a call of `from_pretrained`: turn its failure into an error that names the model and its `part`."""
    try:
        with no_bars():
            yield
    except MemoryError:
        raise
    except Exception as error:  # a stranger's files fail in every way
        if "trust_remote_code" in str(error):
            raise HfKaError(f"{name} needs to run its own code. If you trust it, set trust_remote_code.") from error
        raise HfKaError(f"The {part} of {name} cannot be loaded: {first_line(error)}") from error


@contextmanager
def _only_reading_files(trust_remote_code: bool) -> Iterator[None]:
    """Stop two things that `from_pretrained` does unasked.

    For a repository with only .bin weights, it has a pull request opened that converts them. And it fetches the Hub
    kernels that a config's attention or quantisation calls for, whatever `use_kernels` says.
    """

    def refuse(kernel: str, **_: object) -> NoReturn:
        raise HfKaError(f"The Hub kernel {kernel} needs trust_remote_code.")

    no_kernels = mock.patch.object(hub_kernels, "get_kernel_hub", refuse, create=True)
    with patch_environment(DISABLE_SAFETENSORS_CONVERSION="1"), nullcontext() if trust_remote_code else no_kernels:
        yield


@contextmanager
def _no_warning_of_an_own_head() -> Iterator[None]:
    """transformers gives it each time that flan-t5 loads, rightly keeps the head, and a run loads often."""

    def is_about_something_else(record: LogRecord) -> bool:
        return "will NOT tie them" not in record.getMessage()

    logger = logging.get_logger("transformers.modeling_utils")
    logger.addFilter(is_about_something_else)
    try:
        yield
    finally:
        logger.removeFilter(is_about_something_else)


def _address(name: str | Path, revision: str | None) -> tuple[str, str | None]:
    """The name and the revision to give `from_pretrained`. A model that is not there fails here, with the cause."""
    folder = locate(name, revision)
    if Path(name).expanduser().is_dir():
        return str(folder), None
    return str(name), revision


def load_tokenizer(
    name: str | Path, revision: str | None = None, trust_remote_code: bool = False
) -> PreTrainedTokenizerBase:
    """The tokenizer of a Hub id or a folder."""
    path = Path(name).expanduser()
    if (path / "tokenizer_config.json").is_file():  # a tokenizer may have a folder to itself
        address = str(path)
        revision = None
    else:
        address, revision = _address(name, revision)

    with _loading("tokenizer", name):
        from_pretrained = outlasts_busy_hub(AutoTokenizer.from_pretrained)
        tokenizer = from_pretrained(address, revision=revision, trust_remote_code=trust_remote_code)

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
    device_map: DeviceMap | None = None,
    allow_causal: bool = False,
) -> PreTrainedModel:
    """A translation model in eval mode. With `allow_causal`, it may be a decoder-only language model.

    The default is float32 because half-precision weights go non-finite under AdamW.
    """
    if is_converted(name):
        raise HfKaError(f"{name} is a CTranslate2 folder, which can only translate. Name the model that it came from.")
    address, revision = _address(name, revision)

    with _loading("config", name):
        config = AutoConfig.from_pretrained(address, revision=revision, trust_remote_code=trust_remote_code)
    if not config.is_encoder_decoder and not allow_causal:
        raise HfKaError(f"{name} is a {config.model_type} model. Name an encoder-decoder, such as Marian or T5.")

    auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    with _loading("weights", name), _only_reading_files(trust_remote_code), _no_warning_of_an_own_head():
        model, loading_info = outlasts_busy_hub(auto_class.from_pretrained)(
            address,
            revision=revision,
            trust_remote_code=trust_remote_code,
            dtype=dtype,
            device_map=device_map,
            use_kernels=False,  # on a GPU, it would fetch code for GELU, SiLU and RMSNorm layers
            output_loading_info=True,
        )

    missing = sorted(key for key in loading_info["missing_keys"] if "final_logits_bias" not in key)
    if missing:
        raise HfKaError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}. Name a whole checkpoint.")

    if has_stale_head(model):
        if (locate(name, revision) / "history.json").is_file():  # we trained it with that head
            warn_of_stale_head(str(name))
        else:
            tie_stale_head(model, str(name))

    freeze_positions(model)
    return model.eval()


def model_and_tokenizer(
    model: ModelSource, tokenizer: TokenizerSource | None = None, trust_remote_code: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load whichever of the two is not loaded yet. Without `tokenizer`, take the one that goes with the model."""
    if isinstance(model, str | os.PathLike):
        name = str(model)
        model = load_model(name, trust_remote_code=trust_remote_code)
        if tokenizer is None:
            tokenizer = name
    elif has_stale_head(model):
        warn_of_stale_head("The model")

    if tokenizer is None:
        tokenizer = _tokenizer_of(model, trust_remote_code)
    elif isinstance(tokenizer, str | os.PathLike):
        tokenizer = load_tokenizer(str(tokenizer), trust_remote_code=trust_remote_code)
    return model, tokenizer


def _tokenizer_of(model: PreTrainedModel, trust_remote_code: bool) -> PreTrainedTokenizerBase:
    """The tokenizer in the folder, or at the Hub commit, that a model was loaded from."""
    name = getattr(model, "name_or_path", "")
    if not name:
        raise HfKaError("This model was not loaded from a folder or the Hub, so pass its tokenizer too.")
    return load_tokenizer(name, loaded_revision(model), trust_remote_code)


def freeze_positions(model: torch.nn.Module) -> None:
    """Marian's sinusoids load as trainable and are never saved, so training them would not survive a reload."""
    for module in model.modules():
        if "Sinusoidal" in type(module).__name__:
            module.requires_grad_(False)


def save_model(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: str | Path, max_length: int | None = None
) -> None:
    """Write what the Auto classes need. `max_length` fills in for a model that would stop near 20 tokens."""
    original_settings = model.generation_config
    settings = copy.deepcopy(original_settings)

    stops_early = settings.max_new_tokens is None and (settings.max_length or 0) <= STOCK_MAX_LENGTH
    if max_length and stops_early:
        settings.max_length = max_length
        settings._from_model_config = False

    model.generation_config = settings
    try:
        with no_bars():
            model.save_pretrained(folder)
    finally:
        model.generation_config = original_settings

    tokenizer.save_pretrained(folder)


def weights_digest(model: torch.nn.Module) -> str:
    """A hash of the names and the bytes of a model's weights. Stored runs depend on it."""
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        as_bytes = with_values(model, name, tensor).detach().cpu().contiguous().reshape(-1).view(torch.uint8)
        digest.update(name.encode())
        digest.update(as_bytes.numpy().data)
    return digest.hexdigest()[:32]
