"""How to translate with a saved model in stock transformers: its directions, and code for the card."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from hf_ka.errors import HfKaError
from hf_ka.history.history import History
from hf_ka.history.records import surgery_record
from hf_ka.history.shrinking import dropped_pairs
from hf_ka.languages import english_name, language_of
from hf_ka.models.codec import Codec, max_positions
from hf_ka.models.decoding import DEFAULT_MAX_LENGTH
from hf_ka.models.directions import Direction, declared_directions
from hf_ka.models.loading import load_tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class Usage:
    """The Python code that translates with the model in a folder."""

    def __init__(self, folder: Path, history: History) -> None:
        # The config is read as plain JSON, because publishing must not run a model's own code.
        config = json.loads((folder / "config.json").read_text("utf-8-sig"))
        self._config = SimpleNamespace(**config)
        self._tokenizer = _stock_tokenizer(folder)
        self._has_own_code = "auto_map" in config or self._tokenizer is None

        self._decoding = history.decoding
        self.directions = self._find_directions(history)

    def markers(self, direction: Direction) -> list[str]:
        """All that the snippet must say to select this direction."""
        return source_settings(direction) + self._target_arguments(direction)

    def snippet(self, repo_id: str, revision: str | None = None) -> str:
        """A script that translates in the first direction, and decodes as the scores were measured."""
        direction = self.directions[0] if self.directions else Direction("en", "")
        loading = ", ".join(self._loading_arguments(repo_id, revision))
        source = "prefix + text" if direction.prefix else "text"
        generating = ", ".join(["**inputs", *self._target_arguments(direction), *self._decoding_arguments()])

        lines = [
            "from transformers import AutoModelForSeq2SeqLM, AutoTokenizer",
            "",
            f"tokenizer = AutoTokenizer.from_pretrained({loading})",
            f"model = AutoModelForSeq2SeqLM.from_pretrained({loading})",
            "",
            *source_settings(direction),
            f"text = {literal(sample_text(direction))}",
            f'inputs = tokenizer({source}, return_tensors="pt")',
            f"output = model.generate({generating})",
            "print(tokenizer.decode(output[0], skip_special_tokens=True, clean_up_tokenization_spaces=False))",
        ]
        return "\n".join(lines)

    def _find_directions(self, history: History) -> list[Direction]:
        """Those of the history, or else those that the model declares. The pairs that a surgery added come first."""
        directions = [Direction(**record) for record in history.directions.values()]
        directions = [direction for direction in directions if direction.pair not in dropped_pairs(history)]
        if not directions:
            directions = declared_directions(self._config, self._tokenizer)

        new_pairs = surgery_record(history.vocabulary)["new_pairs"] if history.vocabulary else []
        new = [direction for direction in directions if direction.pair in new_pairs]
        old = [direction for direction in directions if direction.pair not in new_pairs]
        return new + old

    def _loading_arguments(self, repo_id: str, revision: str | None) -> list[str]:
        arguments = [literal(repo_id)]
        if revision:
            arguments.append(f"revision={literal(revision)}")
        if self._has_own_code:
            arguments.append("trust_remote_code=True")
        return arguments

    def _target_arguments(self, direction: Direction) -> list[str]:
        """The argument of `generate` that selects the target language, in families that need one."""
        if self._tokenizer is None:
            return []

        arguments = []
        codec = Codec(self._config, self._tokenizer, direction)
        for name, token_id in codec.generation_start().items():
            token = self._tokenizer.convert_ids_to_tokens(token_id)
            arguments.append(f"{name}=tokenizer.convert_tokens_to_ids({literal(token)})")
        return arguments

    def _decoding_arguments(self) -> list[str]:
        if not self._decoding:
            positions = max_positions(self._config) or DEFAULT_MAX_LENGTH
            return [f"max_length={int(min(DEFAULT_MAX_LENGTH, positions))}"]

        # `int` keeps a stranger's history from putting code into the snippet.
        return [f"num_beams={int(self._decoding['num_beams'])}", f"max_length={int(self._decoding['max_length'])}"]


def _stock_tokenizer(folder: Path) -> "PreTrainedTokenizerBase | None":
    """The model's tokenizer; None if loading it would run the model's own code."""
    try:
        return load_tokenizer(folder)
    except HfKaError as error:
        if "trust_remote_code" in str(error):
            return None
        raise


def source_settings(direction: Direction) -> list[str]:
    """The lines that must come before the source is tokenised."""
    lines = []
    if direction.prefix:
        lines.append(f"prefix = {literal(direction.prefix)}")
    if direction.source_code:
        lines.append(f"tokenizer.src_lang = {literal(direction.source_code)}")
    return lines


def sample_text(direction: Direction) -> str:
    if language_of(direction.source_lang) == "en":
        return "The weather is nice today."
    return f"Your {english_name(direction.source_lang)} text."


def literal(value: object) -> str:
    """A text, a number or a list of such as Python, with strings in double quotes."""
    return json.dumps(value, ensure_ascii=False)
