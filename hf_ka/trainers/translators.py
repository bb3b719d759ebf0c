"""A loaded teacher of each kind: an encoder-decoder, a prompted language model, or a file of translations."""

import os
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_ka.data import load_parallel
from hf_ka.data.formats import ENDINGS, ending
from hf_ka.data.pairs import iter_pairs
from hf_ka.data.text import read_lines
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.languages import english_name
from hf_ka.models.codec import Codec
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.directions import Direction, UnknownPair, resolve_direction
from hf_ka.models.prompting import complete
from hf_ka.trainers.corpus import Corpus, marks_of

if TYPE_CHECKING:
    from hf_ka.trainers.teacher import Teacher

DEFAULT_PROMPT = "Translate from {source_lang} into {target_lang}.\n{source_lang}: {source}\n{target_lang}:"


class Translator(ABC):
    def __init__(self, teacher: "Teacher", model: Any = None, tokenizer: Any = None) -> None:
        self.teacher, self.model, self.tokenizer = teacher, model, tokenizer

    def denial(self, direction: Direction) -> str | None:
        """Why it does not teach this pair; None if it does."""
        if direction.source_lang and not self.teacher.may_teach(direction.source_lang, direction.target_lang):
            return f"It was given for {', '.join(self.teacher.pairs or [])} only."
        return None

    def prepare(self, corpus: Corpus) -> None:  # noqa: B027
        """See the whole training corpus before any of it is asked for."""

    def translate(self, direction: Direction, texts: Sequence[str], num_beams: int = 1) -> list[str]:
        """One translation a text; empty where it has none."""
        outputs = self._translate(direction, texts, num_beams) if texts else []
        if self.teacher.shuffle:
            random.Random(len(outputs)).shuffle(outputs)
        return outputs

    @abstractmethod
    def _translate(self, direction: Direction, texts: Sequence[str], num_beams: int) -> list[str]: ...

    def _need_languages(self, direction: Direction) -> None:
        if not direction.source_lang:
            raise HfKaError(f"The teacher {self.teacher.name} needs the languages. Set source_lang and target_lang.")


class Seq2SeqTranslator(Translator):
    """The only kind that also gives distributions."""

    def codec(self, direction: Direction) -> Codec:
        teacher, config = self.teacher, self.model.config
        if not direction.source_lang and teacher.prefix is not None:
            return Codec(config, self.tokenizer, Direction("", "", teacher.prefix))
        self._need_languages(direction)
        languages = direction.source_lang, direction.target_lang
        own = resolve_direction(config, self.tokenizer, *languages, **marks_of(teacher), check=teacher.pairs is None)
        return Codec(config, self.tokenizer, own)

    def denial(self, direction: Direction) -> str | None:
        if (denial := super().denial(direction)) or not direction.source_lang:
            return denial
        try:
            self.codec(direction)
        except UnknownPair as error:
            return str(error)
        return None

    def _translate(self, direction: Direction, texts: Sequence[str], num_beams: int) -> list[str]:
        codec = self.codec(direction)
        limit = generation_limit(self.model, expected=max(map(len, codec.encode_sources(texts))))
        return translate(self.model, codec, texts, num_beams=num_beams, max_length=limit).texts


class PromptedTranslator(Translator):
    def _translate(self, direction: Direction, texts: Sequence[str], num_beams: int) -> list[str]:
        template = self.teacher.prompt or DEFAULT_PROMPT
        for name in ("source_lang", "target_lang"):
            if f"{{{name}}}" in template:
                self._need_languages(direction)
                template = template.replace(f"{{{name}}}", english_name(getattr(direction, name)))
        return complete(self.model, self.tokenizer, template, texts)


class FileTranslator(Translator):
    """Translations are looked up by their source, so pairs that the reader dropped cannot shift them."""

    def __init__(self, teacher: "Teacher") -> None:
        super().__init__(teacher)
        self._table: dict[str, str] = {}

    def prepare(self, corpus: Corpus) -> None:
        parts = [part for part in corpus.parts if not self.denial(part.codec.direction)]
        if len(parts) > 1:
            raise HfKaError(f"Say which pair {self.teacher.name} translates, with the teacher's option `pairs`.")
        source = self.teacher.translations
        for part in parts:
            direction = part.codec.direction
            if _is_one_side(source):
                lines = [line.strip() for line in read_lines(source, lang=direction.target_lang or None)]
                if len(lines) != len(part.rows):
                    raise TeacherError(
                        f"{source} has {len(lines)} lines for {len(part.rows)} usable training pairs. Give it with its "
                        "sources, as a TSV of source and translation, so that they can be matched."
                    )
                sources = [text for _, block, _ in corpus.texts(part) for text in block]
                self._table = dict(zip(sources, lines, strict=True))
                continue
            self._need_languages(direction)
            languages = direction.source_lang, direction.target_lang
            try:
                for block in iter_pairs(load_parallel(source, *languages), *languages):
                    self._table.update(zip(*block, strict=True))
            except HfKaError as error:
                raise TeacherError(f"The teacher {self.teacher.name} cannot be read. {error}") from error

    def _translate(self, direction: Direction, texts: Sequence[str], num_beams: int) -> list[str]:
        return [self._table.get(text, "") for text in texts]


def _is_one_side(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    return path.is_file() and ending(path) not in ENDINGS
