"""What a kind of teacher must provide: a `Backend` that loads it, and the `Translator` that it is once loaded."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.corpus.corpus import Corpus
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.models.codec import Codec
from hf_ka.models.directions import Direction, UnknownPair, resolve_direction
from hf_ka.teachers.spec import TeacherSpec


@dataclass(frozen=True)
class Abilities:
    """What a loaded teacher can do, and at what cost."""

    translates_any_text: bool = True  # False if it knows the training sources only
    parameters: int = 0  # the cost of a sentence, which `auto` sets against the student's
    declared_languages: tuple[str, str] = ("", "")  # the source and the target that its own files name, if any


class RequestCost(NamedTuple):
    """What a server would be asked for. The tokens are estimates, since its tokenizer is unknown."""

    requests: int
    prompt_tokens: int
    answer_tokens: int


class DistributionModel(Protocol):
    """An encoder-decoder whose distribution can be read at each target token."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase

    def codec(self, direction: Direction) -> Codec:
        """How it reads and writes the languages of one of the student's directions."""


class Translator(Protocol):
    """A loaded teacher. A subclass must write `translate`; the rest have defaults."""

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        """One translation for each text, in their order; an empty string where it has none."""

    def search(self, direction: Direction, texts: Sequence[str], num_beams: int = 1, max_length: int = 0) -> list[str]:
        """As `translate`. One that can has so many beams, and raises its length limit to `max_length` tokens."""
        return self.translate(direction, texts)

    def abilities(self) -> Abilities:
        return Abilities()

    def distributions(self) -> DistributionModel | None:
        """None if it can be heard through its translations only."""
        return None

    def refusal(self, direction: Direction) -> str | None:
        """Why it cannot teach this direction, as a sentence; None if it can."""
        return None

    def request_cost(self, direction: Direction, texts: Iterable[str]) -> RequestCost | None:
        """What translating `texts` would ask of a server, without asking it. None for a teacher that needs none."""
        return None

    def prepare(self, corpus: Corpus) -> None:
        """See the training pairs that it may teach, before any translation is asked for."""
        return None


class Backend(Protocol):
    """One kind of teacher."""

    def accepts(self, spec: TeacherSpec) -> bool:
        """Whether the teacher is of this kind. It must be quick, and use no network."""

    def fingerprint(self, spec: TeacherSpec) -> str | None:
        """A hash of what the teacher knows, by which a run recognises it. With None, it is known by its name."""

    def load(self, spec: TeacherSpec, device: torch.device) -> AbstractContextManager[Translator]:
        """The teacher at work, until the block ends. Raise `HfKaError` if it cannot be loaded."""


# ----------------------------------------------------------------------------------------------------------------------
# A base for encoder-decoders, which have their own prefix or codes for each of the student's directions.


class Addressed(Translator):
    """A translator that is told the direction as its family requires."""

    spec: TeacherSpec
    config: PreTrainedConfig
    tokenizer: PreTrainedTokenizerBase

    def codec(self, direction: Direction) -> Codec:
        if not direction.source_lang and self.spec.prefix is not None:
            return Codec(self.config, self.tokenizer, Direction("", "", self.spec.prefix))

        self.spec.require_languages(direction)
        try:
            own_direction = resolve_direction(
                self.config,
                self.tokenizer,
                direction.source_lang,
                direction.target_lang,
                **asdict(self.spec.markers),
                check=self.spec.pairs is None,  # a user who names the pairs knows better than the model's files
            )
        except UnknownPair:
            raise
        except HfKaError as error:  # such as a mistyped or ambiguous code, which is no fault of the other teachers
            raise TeacherError(f"The teacher {self.spec.name} cannot be asked for {direction.pair}. {error}") from error
        return Codec(self.config, self.tokenizer, own_direction)

    def refusal(self, direction: Direction) -> str | None:
        if not direction.source_lang:
            return None
        try:
            self.codec(direction)
        except UnknownPair as error:
            return str(error)
        return None


# ----------------------------------------------------------------------------------------------------------------------
# Hashes for `Backend.fingerprint`. Stored runs hold them, so they must not change.


def hash_files(paths: Iterable[Path]) -> str:
    """Of their contents, taken in the order of their names."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        with open(path, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def hash_values(*values: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
