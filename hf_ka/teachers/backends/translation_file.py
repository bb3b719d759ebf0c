"""Another system's translations of the training sources, in place of a model."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch
from datasets import Dataset

from hf_ka.corpus.corpus import Corpus, Part
from hf_ka.data import load_parallel
from hf_ka.data.formats import ENDINGS, ending
from hf_ka.data.pairs import corpus_digest, iter_pairs, sentences_in
from hf_ka.data.text import read_lines
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.models.directions import Direction
from hf_ka.teachers.backends.protocol import Abilities, Backend, Translator, hash_files
from hf_ka.teachers.spec import TeacherSpec


class TranslationFile(Translator):
    """Translations are looked up by their source, so pairs that the reader dropped cannot shift them."""

    def __init__(self, spec: TeacherSpec) -> None:
        self._spec = spec
        self._by_source: dict[str, str] = {}

    def abilities(self) -> Abilities:
        return Abilities(translates_any_text=False)

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        return [self._by_source.get(text, "") for text in texts]

    def prepare(self, corpus: Corpus) -> None:
        if len(corpus.pairs) > 1:
            raise HfKaError(f"Say which pair {self._spec.name} translates, with the teacher's option `pairs`.")
        if not corpus.parts:
            return

        given = self._spec.translations
        if isinstance(given, str | os.PathLike) and _holds_one_side(Path(given).expanduser()):
            self._read_lines(os.fspath(given), corpus, corpus.parts)
        else:
            self._read_pairs(corpus.parts[0].direction)

    def _read_lines(self, file: str, corpus: Corpus, parts: Sequence[Part]) -> None:
        lines = [line.strip() for line in read_lines(file, lang=parts[0].direction.target_lang or None)]
        sources = [source for part in parts for block in corpus.texts(part) for source in block.sources]
        as_given = _sources_as_given(parts)
        if len(lines) == len(as_given):
            sources = as_given
        if len(lines) != len(sources):
            raise TeacherError(
                f"{file} has {len(lines)} lines for {len(sources)} usable training pairs. Give it with its "
                "sources, as a TSV of source and translation, so that they can be matched."
            )
        self._by_source = dict(zip(sources, lines, strict=True))

    def _read_pairs(self, direction: Direction) -> None:
        self._spec.require_languages(direction)
        try:
            text = load_parallel(self._spec.translations, direction.source_lang, direction.target_lang)
        except HfKaError as error:
            raise TeacherError(f"The teacher {self._spec.name} cannot be read. {error}") from error

        for sources, translations in iter_pairs(text, direction.source_lang, direction.target_lang):
            self._by_source.update(zip(sources, translations, strict=True))


class TranslationFileBackend(Backend):
    def accepts(self, spec: TeacherSpec) -> bool:
        return spec.translations is not None

    def fingerprint(self, spec: TeacherSpec) -> str | None:
        given = spec.translations
        if isinstance(given, Dataset) and "translation" in given.column_names:
            languages = sorted(given[0]["translation"])
            return corpus_digest(given, languages[0], languages[1])

        items = given if isinstance(given, tuple) else (given,)
        names = [item for item in items if isinstance(item, str | os.PathLike)]
        if len(names) < len(items):
            assert isinstance(given, Iterable)  # the pairs themselves
            return hashlib.sha256(repr(list(given)).encode()).hexdigest()[:32]

        files = [file for name in names for file in _files_named(Path(name).expanduser())]
        return hash_files(files) if files else None

    def load(self, spec: TeacherSpec, device: torch.device) -> AbstractContextManager[Translator]:
        return nullcontext(TranslationFile(spec))


def _sources_as_given(parts: Sequence[Part]) -> list[str]:
    sources: list[str] = []
    for part in parts:
        if part.as_given is not None:
            sources += sentences_in(part.as_given, part.direction.source_lang)
    return sources


def _holds_one_side(path: Path) -> bool:
    return path.is_file() and ending(path) not in ENDINGS


def _files_named(path: Path) -> list[Path]:
    """The file itself, or the files of which it is the prefix."""
    return [path] if path.is_file() else list(path.parent.glob(f"{path.name}.*"))
