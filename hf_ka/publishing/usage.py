"""How to translate with a saved model in stock transformers: its directions, and code for the card."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.history.history import History
from hf_ka.languages import english_name, language_of
from hf_ka.models.codec import Codec, max_positions
from hf_ka.models.decoding import DEFAULT_MAX_LENGTH
from hf_ka.models.directions import Direction, declared_directions
from hf_ka.models.loading import load_tokenizer


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class Usage:
    def __init__(self, folder: Path, history: History) -> None:
        # Read as plain JSON: publishing must not run a model's own code.
        self._config = SimpleNamespace(**json.loads((folder / "config.json").read_text("utf-8-sig")))
        self._own_code, self._decoding = hasattr(self._config, "auto_map"), history.decoding
        try:
            self._tokenizer = load_tokenizer(folder)
        except HfKaError as error:
            if "trust_remote_code" not in str(error):
                raise
            self._tokenizer, self._own_code = None, True
        directions = [Direction(**record) for record in history.directions.values()]
        directions = directions or declared_directions(self._config, self._tokenizer)
        new_pairs = history.vocabulary["new_pairs"] if history.vocabulary else []
        self.directions = sorted(directions, key=lambda direction: direction.pair not in new_pairs)

    def _start(self, direction: Direction) -> list[str]:
        """The argument of `generate` that selects the target language, in families that need one."""
        start = Codec(self._config, self._tokenizer, direction).generation_start() if self._tokenizer else {}
        tokens = {name: _literal(self._tokenizer.convert_ids_to_tokens(token)) for name, token in start.items()}
        return [f"{name}=tokenizer.convert_tokens_to_ids({token})" for name, token in tokens.items()]

    def markers(self, direction: Direction) -> list[str]:
        """What the snippet must say for this direction."""
        prefix = [f"prefix = {_literal(direction.prefix)}"] if direction.prefix else []
        source = [f"tokenizer.src_lang = {_literal(direction.source_code)}"] if direction.source_code else []
        return prefix + source + self._start(direction)

    def snippet(self, repo_id: str, revision: str | None = None) -> str:
        """Translates in the first direction, decoding as the scores were measured."""
        direction = self.directions[0] if self.directions else Direction("en", "")
        is_english = language_of(direction.source_lang) == "en"
        text = "The weather is nice today." if is_english else f"Your {english_name(direction.source_lang)} text."
        source = [_literal(repo_id), *([f"revision={_literal(revision)}"] if revision else [])]
        source += ["trust_remote_code=True"] * self._own_code
        limit = min(DEFAULT_MAX_LENGTH, max_positions(self._config) or DEFAULT_MAX_LENGTH)
        decoding, start = self._decoding or {"max_length": limit}, self._start(direction)
        options = [f"{name}={int(decoding[name])}" for name in ("num_beams", "max_length") if name in decoding]
        return "\n".join(
            [
                "from transformers import AutoModelForSeq2SeqLM, AutoTokenizer\n",
                f"tokenizer = AutoTokenizer.from_pretrained({', '.join(source)})",
                f"model = AutoModelForSeq2SeqLM.from_pretrained({', '.join(source)})\n",
                *(line for line in self.markers(direction) if line not in start),
                f"text = {_literal(text)}",
                f'inputs = tokenizer({"prefix + " * bool(direction.prefix)}text, return_tensors="pt")',
                f"output = model.generate({', '.join(['**inputs', *start, *options])})",
                "print(tokenizer.decode(output[0], skip_special_tokens=True))",
            ]
        )
