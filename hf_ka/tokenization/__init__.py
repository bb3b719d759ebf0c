"""Vocabularies: substitute pieces for new languages, and align two tokenizers."""

from hf_ka.tokenization.report import EVSReport
from hf_ka.tokenization.respelling import respell
from hf_ka.tokenization.substitution import substitute_vocabulary

__all__ = ["EVSReport", "respell", "substitute_vocabulary"]
