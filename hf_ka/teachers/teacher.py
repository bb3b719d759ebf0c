"""`Teacher`: where a teacher comes from and how to address it. Its weights are in memory only while it is used."""

import copy
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeAlias

import torch

from hf_ka.errors import HfKaError, TeacherError, first_line
from hf_ka.files import JsonObject
from hf_ka.history.records import TeacherRecord
from hf_ka.models.locating import license_of, loaded_revision
from hf_ka.teachers.backends.converted import CTranslate2Backend
from hf_ka.teachers.backends.function import FunctionBackend
from hf_ka.teachers.backends.pretrained import PretrainedBackend, TorchModuleBackend
from hf_ka.teachers.backends.protocol import Backend
from hf_ka.teachers.backends.server import ServerBackend
from hf_ka.teachers.backends.translation_file import TranslationFileBackend
from hf_ka.teachers.loaded import LoadedTeacher
from hf_ka.teachers.spec import TeacherSpec

# The kinds of teacher. The first that accepts a teacher loads it.
BACKENDS: list[Backend] = [
    TranslationFileBackend(),
    FunctionBackend(),
    ServerBackend(),
    CTranslate2Backend(),
    TorchModuleBackend(),
    PretrainedBackend(),  # last, because it takes any string for a Hub id or a folder
]


def backend_for(spec: TeacherSpec) -> Backend:
    for backend in BACKENDS:
        if backend.accepts(spec):
            return backend
    raise HfKaError(f"A teacher is a Hub id, a folder, a model or a function, not a {type(spec.model).__name__}.")


# The options that change what a teacher answers. Stored runs hash them in this order.
_DECISIVE_OPTIONS = ("revision", "prefix", "source_code", "target_code", "pairs", "prompt", "shuffle", "dtype")


@dataclass(eq=False)
class Teacher(TeacherSpec):
    """A frozen teacher. Wherever one is expected, a bare Hub id, folder or model will do too.

    Args:
        model: A Hub id, a folder or a model: an encoder-decoder, a decoder-only language model, or any torch module
            for which `module(input_ids, attention_mask, decoder_input_ids)` returns logits. The folder may hold a
            model converted for CTranslate2. With `endpoint`, it is the server's name for its model.
        tokenizer: Needed only where it does not lie beside the weights.
        revision: A branch, tag or commit on the Hub.
        prefix: Text before each source. Default: the family's rule.
        source_code: The tokenizer's code for the source language, where several would fit.
        target_code: Likewise for the target language, such as `zho_Hant`.
        pairs: The pairs that it may teach, such as `["en-de"]`. Default: those it does not deny.
        prompt: For a language model: text with `{source}`, and optionally `{source_lang}` and `{target_lang}`.
        translations: In place of a model: a system's output for the training sources. Either a text file with a
            line for each training pair, or sources and translations in any form that `load_parallel` reads.
        name: What the history calls it.
        shuffle: Shuffle its outputs within each batch. That makes a control with no knowledge in it.
        trust_remote_code: Let the checkpoint run its own code.
        dtype: `float32` (the default), `bfloat16`, `float16` or `auto`. For CTranslate2, its compute type.
        device_map: As in `from_pretrained`, for a model that does not fit on one device.
        translate: In place of a model: a function from a list of sources to a list of translations.
        endpoint: The address of a server that speaks OpenAI's chat completions, such as `http://localhost:8000/v1`.
            That of an Azure deployment ends in `?api-version=` and the version.
        api_key_env: The name of the environment variable that holds the server's key. Without it no key is sent.
        concurrency: The most requests at a time. Default: 8.
        extra_body: More fields for each request, such as `{"reasoning_effort": "none"}`. None removes a field.

    Example:
        >>> nllb = Teacher("facebook/nllb-200-distilled-600M", target_code="zho_Hant")
        >>> other_system = Teacher(translations="system-output.de", pairs=["en-de"])
        >>> served = Teacher("Qwen/Qwen3-32B", endpoint="http://localhost:8000/v1", concurrency=32)
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._backend = backend_for(self)
        self._content: str | None = None

    @classmethod
    def of(cls, teacher: "TeacherSource", trust_remote_code: bool = False) -> "Teacher":
        """From a name, a model, a function, or a mapping of a `Teacher`'s arguments. A `Teacher` stays as it is."""
        if isinstance(teacher, Teacher):
            return teacher

        arguments: dict[str, object] = {"model": teacher}
        if isinstance(teacher, Mapping):
            arguments = dict(teacher)
        elif callable(teacher) and not isinstance(teacher, torch.nn.Module):
            arguments = {"translate": teacher}

        known = [item.name for item in fields(cls)]
        unknown = arguments.keys() - known
        if unknown:
            raise HfKaError(f"A teacher has no option {min(unknown)}. It has {', '.join(known)}.")

        arguments.setdefault("trust_remote_code", trust_remote_code)
        return cls(**arguments)  # type: ignore[arg-type]  # the values are a user's, and the constructor checks them

    @contextmanager
    def loaded(self, device: torch.device) -> Iterator[LoadedTeacher]:
        """The teacher at work. Its memory is free again when the block ends."""
        with ExitStack() as stack:
            try:
                translator = stack.enter_context(self._backend.load(self, device))
            except HfKaError as error:
                raise TeacherError(f"The teacher {self.name} cannot be loaded. {error}") from error
            yield LoadedTeacher(self, self.key(), translator)

    def content(self) -> str | None:
        """A hash of a local teacher's weights or text. None for a Hub id, or for files that have gone."""
        if self._content is None:
            self._content = self._backend.fingerprint(self)
        return self._content

    def options(self) -> JsonObject:
        values = {name: getattr(self, name) for name in _DECISIVE_OPTIONS}
        return {name: value for name, value in values.items() if value not in (None, False)}

    def key(self) -> str:
        """A hash of all that a loaded teacher's outputs depend on."""
        identity = [self.commit, self.content(), self.options()]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]

    def describe(self) -> TeacherRecord:
        """The record of this teacher in a history."""
        origin = self.model if isinstance(self.model, str) else getattr(self.model, "name_or_path", "")
        commit = self.commit or (loaded_revision(self.model) if isinstance(self.model, torch.nn.Module) else None)
        record = TeacherRecord(
            name=self.name, revision=commit, content=self.content(), options=self.options(), license=None
        )

        if commit and origin != self.name:
            record["repo"] = origin
        if commit or (origin and Path(origin).is_dir()):
            record["license"] = license_of(origin, commit)
        return record

    def is_recorded_as(self, record: TeacherRecord) -> bool:
        """A local teacher is known by its content, so that it may be moved, and is new again once retrained."""
        if record["options"] != self.options():
            return False
        if self.content():
            return record["content"] == self.content()
        return record["name"] == self.name and record.get("repo") in (None, self.model)

    def as_recorded(self, record: TeacherRecord) -> "Teacher":
        """This teacher at the commit that an earlier stage used."""
        pinned = copy.copy(self)
        pinned.commit = record["revision"]
        return pinned

    def limited_to(self, pairs: list[str]) -> "Teacher":
        """This teacher, for `pairs` only."""
        limited = copy.copy(self)
        limited.pairs = pairs
        return limited


TeacherSource: TypeAlias = (
    Teacher | str | os.PathLike[str] | torch.nn.Module | Callable[[list[str]], Sequence[str]] | Mapping[str, object]
)


def teacher_list(teachers: TeacherSource | Iterable[TeacherSource] | None, trust_remote_code: bool) -> list[Teacher]:
    """From one teacher, several, or none."""
    if teachers is None:
        return []
    if isinstance(teachers, str | os.PathLike | Teacher | Mapping | torch.nn.Module) or callable(teachers):
        return [Teacher.of(teachers, trust_remote_code)]
    return [Teacher.of(teacher, trust_remote_code) for teacher in teachers]


@contextmanager
def blamed_on(teacher: Teacher) -> Iterator[None]:
    """Whatever a stranger's model raises, lack of memory included, is that teacher's failure and not the run's."""
    try:
        yield
    except (HfKaError, OSError):  # these name their own cause, which may be the run's: a full disk
        raise
    except Exception as error:
        raise TeacherError(f"The teacher {teacher.name} failed: {first_line(error)}") from error
