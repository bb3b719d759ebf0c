"""Keep improving a translation model: knowledge accumulation and vocabulary substitution."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_ka.version import __version__

if TYPE_CHECKING:
    from hf_ka.data import load_parallel
    from hf_ka.errors import HfKaError
    from hf_ka.tokenization import substitute_vocabulary
    from hf_ka.trainers.accumulation import accumulate
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.trainers.extension import extend
    from hf_ka.trainers.screening import screen
    from hf_ka.trainers.teacher import Teacher
    from hf_ka.trainers.token_view import view_tokens
    from hf_ka.trainers.trainer import KATrainer

# Imported on first use, so that `hf-ka --help` need not wait for torch.
_HOMES = {
    "HfKaError": "errors",
    "KATrainer": "trainers.trainer",
    "KATrainingArguments": "trainers.arguments",
    "Teacher": "trainers.teacher",
    "accumulate": "trainers.accumulation",
    "extend": "trainers.extension",
    "load_parallel": "data",
    "screen": "trainers.screening",
    "substitute_vocabulary": "tokenization",
    "view_tokens": "trainers.token_view",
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
    "substitute_vocabulary",
    "view_tokens",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"hf_ka.{_HOMES[name]}"), name)
    if name in ("data", "evaluate_module", "losses", "metrics", "tokenization"):
        return import_module(f"hf_ka.{name}")
    raise AttributeError(f"module 'hf_ka' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
