"""A decoder-only language model, which translates after a prompt."""

from collections.abc import Sequence

from hf_ka.languages import language_of
from hf_ka.models.directions import Direction
from hf_ka.models.prompting import Message, complete, wants_language_codes
from hf_ka.teachers.backends.in_memory import ModelTranslator

DEFAULT_PROMPT = "Translate from {source_lang} into {target_lang}.\n{source_lang}: {source}\n{target_lang}:"


class LanguageModel(ModelTranslator):
    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        return complete(self.model, self.tokenizer, self._messages(direction, texts), texts)

    def _messages(self, direction: Direction, texts: Sequence[str]) -> Sequence[Message]:
        if not wants_language_codes(self.tokenizer):
            template = self.spec.prompt_for(direction, DEFAULT_PROMPT)
            return [template.replace("{source}", text) for text in texts]

        # Its chat template writes the instruction itself.
        self.spec.require_languages(direction)
        template = self.spec.prompt_for(direction, "{source}")
        codes = {
            "source_lang_code": self.spec.source_code or _short_code(direction.source_lang),
            "target_lang_code": self.spec.target_code or _short_code(direction.target_lang),
        }
        return [[{"type": "text", **codes, "text": template.replace("{source}", text)}] for text in texts]


def _short_code(label: str) -> str:
    """`de` for `German` or `deu_Latn`. A code such as `pt-BR` keeps its region."""
    language = language_of(label) or label
    return label if label.startswith((f"{language}-", f"{language}_")) else language
