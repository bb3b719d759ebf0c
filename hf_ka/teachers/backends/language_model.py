"""A decoder-only language model, which translates after a prompt."""

from collections.abc import Sequence

from hf_ka.languages import english_name
from hf_ka.models.directions import Direction
from hf_ka.models.prompting import complete
from hf_ka.teachers.backends.in_memory import ModelTranslator

DEFAULT_PROMPT = "Translate from {source_lang} into {target_lang}.\n{source_lang}: {source}\n{target_lang}:"


class LanguageModel(ModelTranslator):
    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        template = self.spec.prompt or DEFAULT_PROMPT
        languages = {"{source_lang}": direction.source_lang, "{target_lang}": direction.target_lang}
        for placeholder, language in languages.items():
            if placeholder in template:
                self.spec.require_languages(direction)
                template = template.replace(placeholder, english_name(language))
        return complete(self.model, self.tokenizer, template, texts)
