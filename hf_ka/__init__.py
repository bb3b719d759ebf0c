"""Keep improving a translation model: knowledge accumulation and vocabulary substitution."""

from importlib import import_module
from typing import TYPE_CHECKING

from hf_ka.version import __version__

if TYPE_CHECKING:
    from hf_ka.data import load_parallel
    from hf_ka.errors import HfKaError
    from hf_ka.teachers.teacher import Teacher
    from hf_ka.tokenization import substitute_vocabulary
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.trainers.trainer import KATrainer
    from hf_ka.workflows.accumulate import accumulate
    from hf_ka.workflows.extend import extend
    from hf_ka.workflows.screen import screen
    from hf_ka.workflows.shrink import shrink
    from hf_ka.workflows.translate import translate
    from hf_ka.workflows.view_tokens import view_tokens

# Imported on first use, so that `hf-ka --help` need not wait for torch.
_HOMES = {
    "HfKaError": "errors",
    "KATrainer": "trainers.trainer",
    "KATrainingArguments": "trainers.arguments",
    "Teacher": "teachers.teacher",
    "accumulate": "workflows.accumulate",
    "extend": "workflows.extend",
    "load_parallel": "data",
    "screen": "workflows.screen",
    "shrink": "workflows.shrink",
    "substitute_vocabulary": "tokenization",
    "translate": "workflows.translate",
    "view_tokens": "workflows.view_tokens",
}

__all__ = [
    "HfKaError",
    "KATrainer",
    "KATrainingArguments",
    "Teacher",
    "__version__",
    "accumulate",
    "extend",
    "load_parallel",
    "screen",
    "shrink",
    "substitute_vocabulary",
    "translate",
    "view_tokens",
]


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"hf_ka.{_HOMES[name]}"), name)
    if name in ("data", "evaluate_module", "losses", "metrics", "tokenization"):
        return import_module(f"hf_ka.{name}")
    raise AttributeError(f"module 'hf_ka' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
