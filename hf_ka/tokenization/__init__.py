"""Vocabularies: substitute pieces for new languages, and align two tokenizers.

The substitution, or "surgery", starts in `substitution.py`. `buckets.py` and `alignment.py` have another job: they let
a student learn from a teacher that has a different tokenizer.
"""

from hf_ka.tokenization.report import EVSReport
from hf_ka.tokenization.respelling import respell
from hf_ka.tokenization.substitution import substitute_vocabulary

__all__ = ["EVSReport", "respell", "substitute_vocabulary"]
