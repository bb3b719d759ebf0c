"""Read corpora in the formats that people have, and account for every row."""

from hf_ka.data.loading import load_monolingual, load_parallel

__all__ = ["load_monolingual", "load_parallel"]
