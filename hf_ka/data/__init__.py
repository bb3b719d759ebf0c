"""Read corpora in the formats that people have, and account for every row."""

from hf_ka.data.loading import load_monolingual, load_parallel
from hf_ka.data.pairs import corpus_digest, count_overlap, hold_out, iter_pairs
from hf_ka.data.text import read_lines

__all__ = [
    "corpus_digest",
    "count_overlap",
    "hold_out",
    "iter_pairs",
    "load_monolingual",
    "load_parallel",
    "read_lines",
]
