"""The kinds of teacher. The first that accepts a teacher loads it."""

from hf_ka.errors import HfKaError
from hf_ka.teachers.backends.ctranslate2_folder import CTranslate2Backend
from hf_ka.teachers.backends.function import FunctionBackend
from hf_ka.teachers.backends.pretrained import PretrainedBackend
from hf_ka.teachers.backends.protocol import Backend
from hf_ka.teachers.backends.server import ServerBackend
from hf_ka.teachers.backends.torch_module import TorchModuleBackend
from hf_ka.teachers.backends.translation_file import TranslationFileBackend
from hf_ka.teachers.spec import TeacherSpec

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
