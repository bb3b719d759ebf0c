"""Any function from a list of sources to a list of translations."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch

from hf_ka.corpus.corpus import Corpus
from hf_ka.errors import TeacherError, first_line
from hf_ka.models.directions import Direction
from hf_ka.teachers.backends.protocol import Backend, Translator, hash_values
from hf_ka.teachers.spec import TeacherSpec


class FunctionTranslator(Translator):
    def __init__(self, spec: TeacherSpec) -> None:
        self._spec = spec

    def prepare(self, corpus: Corpus) -> None:
        """The function is not told the direction, so it can write one language only."""
        target_languages = {part.direction.target_lang for part in corpus.parts}
        if len(target_languages) > 1:
            raise TeacherError(f"Say which pair {self._spec.name} translates, with the teacher's option `pairs`.")

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        assert self._spec.translate is not None
        name = self._spec.name
        try:
            returned = self._spec.translate(list(texts))
            is_list = isinstance(returned, Iterable) and not isinstance(returned, str | dict)
            outputs = list(returned) if is_list else []
        except Exception as error:  # the user's code fails in its own ways
            raise TeacherError(f"The teacher {name} raised {type(error).__name__}: {first_line(error)}") from error

        if len(outputs) != len(texts) or not all(isinstance(output, str | None) for output in outputs):
            raise TeacherError(f"The teacher {name} must return a list with a string for each of {len(texts)} sources.")
        return [(output or "").strip() for output in outputs]


class FunctionBackend(Backend):
    def accepts(self, spec: TeacherSpec) -> bool:
        return spec.translate is not None

    def fingerprint(self, spec: TeacherSpec) -> str:
        """Only its name tells a function from another. Cached translations are kept apart by this hash."""
        return hash_values("function", spec.name)

    def load(self, spec: TeacherSpec, device: torch.device) -> AbstractContextManager[Translator]:
        return nullcontext(FunctionTranslator(spec))
