"""`Teacher`: where a teacher comes from and how to address it. Its weights are in memory only while it is used."""

import copy
import gc
import hashlib
import json
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from transformers import PretrainedConfig

from hf_ka.data.pairs import corpus_digest
from hf_ka.errors import HfKaError, TeacherError, first_line
from hf_ka.languages import same_language, split_pair
from hf_ka.models.loading import load_model, load_tokenizer, model_and_tokenizer, weights_digest
from hf_ka.models.locating import hub_revision, license_of, loaded_revision, locate
from hf_ka.models.modules import WrappedModule
from hf_ka.trainers.translators import FileTranslator, PromptedTranslator, Seq2SeqTranslator, Translator

_ADDRESS = ("revision", "prefix", "source_code", "target_code", "pairs", "prompt", "shuffle")


@dataclass(eq=False)
class Teacher:
    """A frozen teacher.

    Args:
        model: A Hub id, a folder or a model: an encoder-decoder, a decoder-only language model, or any torch module
            for which `module(input_ids, attention_mask, decoder_input_ids)` returns logits.
        tokenizer: Needed only for a model that was not loaded from a folder or the Hub.
        revision: A branch, tag or commit on the Hub.
        prefix: Text before each source. Default: the family's rule.
        source_code, target_code: The tokenizer's language codes, where several would fit.
        pairs: The pairs that it may teach, such as `["en-de"]`. Default: those it does not deny.
        prompt: For a language model: text with `{source}`, and optionally `{source_lang}` and `{target_lang}`.
        translations: In place of a model: a system's output for the training sources. Either a text file with a
            line for each training pair, or sources and translations in any form that `load_parallel` reads.
        name: What the history calls it.
        shuffle: Shuffle its outputs within each batch. That makes a control with no knowledge in it.
        trust_remote_code: Let the checkpoint run its own code.
    """

    model: Any = field(default=None, repr=False)
    tokenizer: Any = field(default=None, repr=False)
    _: KW_ONLY
    revision: str | None = None
    prefix: str | None = None
    source_code: str | None = None
    target_code: str | None = None
    pairs: Sequence[str] | None = None
    prompt: str | None = None
    translations: Any = field(default=None, repr=False)
    name: str = ""
    shuffle: bool = False
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.model, str | os.PathLike):
            self.model = os.fspath(self.model)
            if self.translations is None and Path(self.model).expanduser().is_file():
                self.model, self.translations = None, self.model
        if (self.model is None) == (self.translations is None):
            raise HfKaError("A teacher is a model or a file of translations. Give one of the two.")
        if not isinstance(self.model, str | torch.nn.Module | None):
            raise HfKaError(f"A teacher is a Hub id, a folder or a model, not a {type(self.model).__name__}.")
        for name in ("shuffle", "trust_remote_code"):
            if isinstance(value := getattr(self, name), str):  # "false" would count as true
                raise HfKaError(f"A teacher's {name} is true or false, not the text {value!r}.")
        if self.prompt is not None and "{source}" not in self.prompt:
            raise HfKaError("A teacher's prompt needs {source} where the sentence goes.")
        if self.pairs is not None:
            self.pairs = self.pairs.split(",") if isinstance(self.pairs, str) else list(self.pairs)
            for pair in self.pairs:
                split_pair(pair)
        self.name = self.name or self._default_name() + (" (shuffled)" if self.shuffle else "")
        self._commit: str | None = None
        self._digest: str | None = None

    def _default_name(self) -> str:
        if self.model is None:
            given = self.translations[-1] if isinstance(self.translations, tuple) else self.translations
            return os.fspath(given) if isinstance(given, str | os.PathLike) else "translations"
        if isinstance(self.model, str):
            return self.model
        return getattr(self.model, "name_or_path", "") or type(self.model).__name__

    @classmethod
    def of(cls, teacher: Any, trust_remote_code: bool = False) -> "Teacher":
        if isinstance(teacher, cls):
            return teacher
        given = teacher if isinstance(teacher, Mapping) else {"model": teacher}
        if unknown := given.keys() - (known := [item.name for item in fields(cls)]):
            raise HfKaError(f"A teacher has no option {min(unknown)}. It has {', '.join(known)}.")
        return cls(**{"trust_remote_code": trust_remote_code, **given})

    def may_teach(self, source_lang: str, target_lang: str) -> bool:
        allowed = [split_pair(pair) for pair in self.pairs or []]
        return not allowed or any(same_language(s, source_lang) and same_language(t, target_lang) for s, t in allowed)

    def content(self) -> str | None:
        """A hash of a local teacher's weights or text. None for a Hub id, or for files that have gone."""
        if self._digest is None:
            if isinstance(self.model, torch.nn.Module):
                self._digest = weights_digest(self.model)
            elif self.model is not None and Path(self.model).expanduser().is_dir():
                files = locate(self.model).iterdir()
                self._digest = _hash_files(sorted(f for f in files if f.suffix in (".safetensors", ".bin")))
            elif self.model is None:
                self._digest = _hash_translations(self.translations)
        return self._digest

    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _ADDRESS if getattr(self, name) not in (None, False)}

    def describe(self) -> dict[str, Any]:
        """The record of this teacher in a history. The Hub commit is known once it has been loaded."""
        origin = self.model if isinstance(self.model, str) else getattr(self.model, "name_or_path", "")
        commit = self._commit or loaded_revision(self.model)
        known = commit or (origin and Path(origin).is_dir())
        record = {"name": self.name, "revision": commit, "content": self.content(), "options": self.options()}
        if commit and origin != self.name:
            record["repo"] = origin
        return {**record, "license": license_of(origin, commit) if known else None}

    def is_recorded_as(self, record: dict[str, Any]) -> bool:
        """A local teacher is known by its content, so that it may be moved, and is new again once retrained."""
        named = record["name"] == self.name and record.get("repo") in (None, self.model)
        same = record["content"] == self.content() if self.content() else named
        return same and record["options"] == self.options()

    def as_recorded(self, record: dict[str, Any]) -> "Teacher":
        """This teacher at the commit that an earlier stage used."""
        pinned = copy.copy(self)
        pinned._commit = record["revision"]
        return pinned

    def key(self) -> str:
        """What a loaded teacher's outputs depend on."""
        return hashlib.sha256(json.dumps([self._commit, self.content(), self.options()]).encode()).hexdigest()[:32]

    def _load(self) -> tuple[Any, Any]:
        if not isinstance(self.model, str):
            model, tokenizer = model_and_tokenizer(self.model, self.tokenizer, self.trust_remote_code)
            is_stock = isinstance(getattr(model, "config", None), PretrainedConfig)
            return model if is_stock else WrappedModule(model, tokenizer), tokenizer
        # Resolved once, so that a branch that moves cannot change the teacher within a run.
        self._commit = self._commit or hub_revision(self.model, self.revision)
        model = load_model(self.model, self._commit, self.trust_remote_code, allow_causal=True).requires_grad_(False)
        tokenizer = self.tokenizer or load_tokenizer(self.model, self._commit, self.trust_remote_code)
        return model_and_tokenizer(model, tokenizer, self.trust_remote_code)

    @contextmanager
    def loaded(self, device: torch.device) -> Iterator[Translator]:
        """The teacher at work. Afterwards its memory is free, and a model that the caller gave is where it was."""
        if self.model is None:
            yield FileTranslator(self)
            return
        try:
            model, tokenizer = self._load()
        except HfKaError as error:
            raise TeacherError(f"The teacher {self.name} cannot be loaded. {error}") from error
        home = model.device
        movable = not getattr(model, "hf_device_map", None)
        kind = Seq2SeqTranslator if model.config.is_encoder_decoder else PromptedTranslator
        translator = kind(self, model.to(device) if movable else model, tokenizer)
        del model
        try:
            yield translator
        finally:
            if movable and not isinstance(self.model, str):
                self.model.to(home)
            freed, translator.model = weakref.ref(translator.model), None
            if freed() not in (None, self.model):  # only cycles are left to hold it
                gc.collect()
            if device.type == "cuda":
                torch.cuda.empty_cache()


@contextmanager
def blamed_on(teacher: Teacher) -> Iterator[None]:
    """Whatever a stranger's model raises, lack of memory included, is that teacher's failure and not the run's."""
    try:
        yield
    except (RuntimeError, MemoryError, IndexError) as error:
        raise TeacherError(f"The teacher {teacher.name} failed: {first_line(error)}") from error


def _hash_files(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def _hash_translations(source: Any) -> str | None:
    if hasattr(source, "column_names") and "translation" in source.column_names:
        return corpus_digest(source, *sorted(source[0]["translation"])[:2])
    given = source if isinstance(source, tuple) else [source]
    if not all(isinstance(name, str | os.PathLike) for name in given):
        return hashlib.sha256(repr(list(source)).encode()).hexdigest()[:32]
    paths = [Path(name).expanduser() for name in given]
    files = [file for path in paths for file in ([path] if path.is_file() else path.parent.glob(f"{path.name}.*"))]
    return _hash_files(sorted(files)) if files else None
