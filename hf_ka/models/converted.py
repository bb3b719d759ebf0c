"""A CTranslate2 folder as a model that translates. `converting.py` writes such folders."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, GenerationConfig, PreTrainedConfig, PreTrainedTokenizerBase, T5Config

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.loading import TokenizerSource, load_tokenizer
from hf_ka.models.locating import optional_file

if TYPE_CHECKING:
    from types import ModuleType

    import ctranslate2

ORIGINAL_CONFIG = "transformers_config.json"  # config.json is CTranslate2's own
_START_SETTINGS = ("forced_bos_token_id", "decoder_start_token_id")
_USUAL_POSITIONS = 512  # a folder from CTranslate2's own converter does not say how many it has


class SearchOptions(TypedDict, total=False):
    """Keywords of CTranslate2's `translate_batch`."""

    beam_size: int
    max_decoding_length: int
    min_decoding_length: int
    length_penalty: float
    repetition_penalty: float
    no_repeat_ngram_size: int
    suppress_sequences: list[list[str]]


class ConvertedModel(torch.nn.Module):
    """Gives a CTranslate2 engine what `decoding.translate` asks of a transformers model."""

    def __init__(
        self,
        folder: Path,
        config: PreTrainedConfig,
        generation_config: GenerationConfig,
        tokenizer: PreTrainedTokenizerBase,
        device: torch.device,
        compute_type: str = "default",
    ) -> None:
        super().__init__()
        self.name_or_path = str(folder)
        self.config = config
        self.generation_config = generation_config
        self.device = device
        self.engine = _engine(folder, device, compute_type)
        _try_one_token(self.engine, tokenizer)

        source_ids, self._target_ids = vocabularies(tokenizer)
        self._source_pieces = {index: piece for piece, index in source_ids.items()}
        self._target_pieces = {index: piece for piece, index in self._target_ids.items()}

    def search_options(self, num_beams: int, max_length: int) -> SearchOptions:
        """The search of the generation config. As in transformers, `max_length` counts the decoder's first token."""
        settings = self.generation_config
        room = max_length - 1 if settings.forced_eos_token_id is None else max_length - 2
        options = SearchOptions(beam_size=num_beams, max_decoding_length=max(room, 1))
        options["min_decoding_length"] = min(settings.min_new_tokens or max((settings.min_length or 0) - 1, 0), room)
        if num_beams > 1 and settings.length_penalty is not None:
            options["length_penalty"] = settings.length_penalty
        if settings.repetition_penalty:
            options["repetition_penalty"] = settings.repetition_penalty
        if settings.no_repeat_ngram_size:
            options["no_repeat_ngram_size"] = settings.no_repeat_ngram_size

        # A single token is banned in the converted weights.
        phrases = [ids for ids in settings.bad_words_ids or [] if len(ids) > 1]
        if phrases:
            options["suppress_sequences"] = [[self._target_pieces[index] for index in ids] for ids in phrases]
        return options

    def target_prefix(self, start: dict[str, int]) -> list[str]:
        """The language code that a translation begins with, if any. `start` is what `Codec.generation_start` gives."""
        ids = list(start.values()) or [self.generation_config.forced_bos_token_id]
        return [self._target_pieces[index] for index in ids if index is not None]

    def generate(
        self, input_ids: Tensor, attention_mask: Tensor, num_beams: int, max_length: int, **settings: int
    ) -> Tensor:
        """As in transformers, each row begins with a token for the decoder's start, and is filled up after its end."""
        prefix = self.target_prefix({name: index for name, index in settings.items() if name in _START_SETTINGS})
        rows = [ids[mask == 1].tolist() for ids, mask in zip(input_ids, attention_mask, strict=True)]
        results = self.engine.translate_batch(
            [[self._source_pieces[index] for index in row] for row in rows],
            target_prefix=[prefix] * len(rows) if prefix else None,
            max_input_length=0,
            **self.search_options(num_beams, max_length),
        )

        end = torch.tensor(self.generation_config.eos_token_id).view(-1).tolist()[0]
        # A spare row has no piece in the tokenizer.
        outputs = [[self._target_ids.get(piece, -1) for piece in result.hypotheses[0]] for result in results]
        return pad_sequence([torch.tensor([end, *ids, end]) for ids in outputs], batch_first=True, padding_value=end)


def vocabularies(tokenizer: PreTrainedTokenizerBase) -> tuple[dict[str, int], dict[str, int]]:
    """The ids of the source's pieces and of the target's. Only some Marian models have two vocabularies."""
    ids = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
    return ids, tokenizer.target_encoder if getattr(tokenizer, "separate_vocabs", False) else ids


def import_ctranslate2() -> "ModuleType":
    try:
        import ctranslate2
    except ImportError as error:
        raise HfKaError("A converted model needs the `ctranslate2` extra. Run: pip install ctranslate2") from error
    return ctranslate2


def load_converted(
    name: str | Path,
    tokenizer: TokenizerSource | None,
    device: torch.device,
    trust_remote_code: bool = False,
    compute_type: str = "default",
) -> tuple[ConvertedModel, PreTrainedTokenizerBase]:
    """From `hf-ka export`, or from CTranslate2's own converter, which leaves out the tokenizer and the settings."""
    folder = Path(name).expanduser()
    if tokenizer is None and not (folder / "tokenizer_config.json").is_file():
        raise HfKaError(
            f"The folder {name} holds no tokenizer. Convert the model with `hf-ka export`, or name the model that it "
            "was converted from as its `tokenizer`."
        )
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        tokenizer = load_tokenizer(str(tokenizer or folder), trust_remote_code=trust_remote_code)
    _check_vocabulary(folder, tokenizer)

    try:
        if (folder / ORIGINAL_CONFIG).is_file():
            config = AutoConfig.from_pretrained(folder / ORIGINAL_CONFIG, trust_remote_code=False)
            settings = GenerationConfig.from_pretrained(folder)
        else:
            config, settings = _config_beside(tokenizer), _plain_search(tokenizer)
    except (OSError, ValueError) as error:
        raise HfKaError(f"The settings in {name} cannot be read: {first_line(error)}") from error
    return ConvertedModel(folder, config, settings, tokenizer, device, compute_type), tokenizer


def _engine(folder: Path, device: torch.device, compute_type: str) -> "ctranslate2.Translator":
    on_gpu = device.type == "cuda"
    try:
        return import_ctranslate2().Translator(
            str(folder),
            device="cuda" if on_gpu else "cpu",
            device_index=(device.index or 0) if on_gpu else 0,
            compute_type=compute_type,
            intra_threads=torch.get_num_threads(),
        )
    except (RuntimeError, ValueError) as error:
        raise HfKaError(f"CTranslate2 says: {first_line(error)}") from error


def _try_one_token(engine: "ctranslate2.Translator", tokenizer: PreTrainedTokenizerBase) -> None:
    """CTranslate2 loads cuBLAS only at its first translation, which may come hours into a run."""
    try:
        # mBART-25 has no start token of its own, and needs a prefix.
        engine.translate_batch([[tokenizer.eos_token]], [[tokenizer.unk_token]], beam_size=1, max_decoding_length=2)
    except RuntimeError as error:
        problem = f"CTranslate2 says: {first_line(error)}"
        if "cublas" in problem.lower() and "not found" in problem:
            problem += (
                ". It needs cuBLAS 12, whichever CUDA torch uses. Run `pip install nvidia-cublas-cu12`, and add that "
                "package's folder nvidia/cublas/lib to LD_LIBRARY_PATH. Or use the original model."
            )
        raise HfKaError(problem) from error


def _check_vocabulary(folder: Path, tokenizer: PreTrainedTokenizerBase) -> None:
    """CTranslate2 reads a piece that it lacks as <unk>, so another model's tokenizer would go unnoticed."""
    vocabulary_file = folder / "shared_vocabulary.json"
    if not vocabulary_file.is_file():
        return

    try:
        known = set(json.loads(vocabulary_file.read_text("utf-8")))
    except ValueError as error:
        raise HfKaError(f"{vocabulary_file} is damaged ({first_line(error)}). Convert the model again.") from error
    unknown = tokenizer.get_vocab().keys() - known - set(tokenizer.all_special_tokens)
    if unknown:
        raise HfKaError(f"It lacks {len(unknown)} of its tokenizer's pieces. Give the tokenizer of the original model.")


def _plain_search(tokenizer: PreTrainedTokenizerBase) -> GenerationConfig:
    return GenerationConfig(eos_token_id=vocabularies(tokenizer)[1][tokenizer.eos_token])


def _config_beside(tokenizer: PreTrainedTokenizerBase) -> PreTrainedConfig:
    """The original model's config, if it lies beside the tokenizer. Else it matters only whether it is a T5."""
    origin = Path(tokenizer.name_or_path)
    has_config = (origin / "config.json").is_file() or not origin.is_dir()
    config_file = optional_file(tokenizer.name_or_path, "config.json") if has_config else None
    if config_file is not None and "model_type" in json.loads(config_file.read_text("utf-8")):
        return AutoConfig.from_pretrained(config_file.parent, trust_remote_code=False)

    if type(tokenizer).__name__.startswith("T5"):
        return T5Config()
    return PreTrainedConfig(pad_token_id=tokenizer.pad_token_id, max_position_embeddings=_USUAL_POSITIONS)
