"""Read corpora in the formats that people have, and account for every row."""

from hf_ka.data.loading import load_monolingual, load_parallel
from hf_ka.data.sources import CorpusSource

__all__ = ["CorpusSource", "load_monolingual", "load_parallel"]
