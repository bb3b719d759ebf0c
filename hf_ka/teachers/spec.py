"""What the user says of a teacher. The back ends read it, and `Teacher` adds what can be done with it."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import torch

from hf_ka.data import CorpusSource
from hf_ka.errors import HfKaError
from hf_ka.languages import same_language, split_pair
from hf_ka.models.directions import Direction
from hf_ka.models.loading import TokenizerSource
from hf_ka.models.locating import hub_revision
from hf_ka.models.markers import Markers


@dataclass(eq=False)
class TeacherSpec:
    """The arguments of `Teacher`, which documents them."""

    model: str | os.PathLike[str] | torch.nn.Module | None = field(default=None, repr=False)
    tokenizer: TokenizerSource | None = field(default=None, repr=False)
    _: KW_ONLY
    revision: str | None = None
    prefix: str | None = None
    source_code: str | None = None
    target_code: str | None = None
    pairs: Sequence[str] | None = None
    prompt: str | None = None
    translations: CorpusSource | None = field(default=None, repr=False)
    name: str = ""
    shuffle: bool = False
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.model, str | os.PathLike):
            self.model = os.fspath(self.model)
            if self.translations is None and Path(self.model).expanduser().is_file():
                self.translations = self.model
                self.model = None
        if self.pairs is not None:
            self.pairs = self.pairs.split(",") if isinstance(self.pairs, str) else list(self.pairs)
        self._check()

        if not self.name:
            self.name = f"{self._source_name()} (shuffled)" if self.shuffle else self._source_name()
        self.commit: str | None = None  # on the Hub; known once the teacher has been loaded

    def _check(self) -> None:
        if (self.model is None) == (self.translations is None):
            raise HfKaError("A teacher is a model or a file of translations. Give one of the two.")
        for name in ("shuffle", "trust_remote_code"):
            value = getattr(self, name)
            if isinstance(value, str):  # "false" would count as true
                raise HfKaError(f"A teacher's {name} is true or false, not the text {value!r}.")
        if self.prompt is not None and "{source}" not in self.prompt:
            raise HfKaError("A teacher's prompt needs {source} where the sentence goes.")
        for pair in self.pairs or []:
            split_pair(pair)

    def _source_name(self) -> str:
        if isinstance(self.model, str):
            return self.model
        if self.model is not None:
            return getattr(self.model, "name_or_path", "") or type(self.model).__name__

        file = self.translations[-1] if isinstance(self.translations, tuple) else self.translations
        return os.fspath(file) if isinstance(file, str | os.PathLike) else "translations"

    @property
    def markers(self) -> Markers:
        return Markers(self.prefix, self.source_code, self.target_code)

    def pin_commit(self, hub_id: str) -> str | None:
        """The Hub commit, resolved once, so that a branch that moves cannot change the teacher within a run."""
        self.commit = self.commit or hub_revision(hub_id, self.revision)
        return self.commit

    def may_teach(self, direction: Direction) -> bool:
        """Whether `pairs` allows it. Rows that a script tokenised may have no known languages, and are allowed."""
        if not self.pairs or not direction.source_lang:
            return True
        return any(
            same_language(source_lang, direction.source_lang) and same_language(target_lang, direction.target_lang)
            for source_lang, target_lang in map(split_pair, self.pairs)
        )

    def require_languages(self, direction: Direction) -> None:
        if not direction.source_lang:
            raise HfKaError(f"The teacher {self.name} needs the languages. Set source_lang and target_lang.")
