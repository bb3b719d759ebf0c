"""Choose among a dataset's splits and configs."""

import re
from collections.abc import Sequence

from hf_ka.data.job import Job, listed, option
from hf_ka.data.labels import fit
from hf_ka.errors import HfKaError

SPLITS = {"train": ("train",), "dev": ("validation", "dev", "valid", "val"), "test": ("test", "devtest")}


def split_names(job: Job) -> Sequence[str]:
    """The names that the split may have, best first."""
    if job.split is None:
        return SPLITS[job.role]
    return (job.split, *(SPLITS["dev"] if job.split in SPLITS["dev"] else ()))


def choose_split(names: Sequence[str], job: Job) -> str:
    found = [name for name in split_names(job) if name in names]
    if not found and (job.split or len(names) != 1):
        raise HfKaError(
            f"{job.report.name} has no split {split_names(job)[0]!r}; it has {listed(names)}. "
            "Choose one with split= (on the command line, NAME:SPLIT)."
        )
    job.report.choose("split", (found or names)[0])
    return (found or names)[0]


def _is_for(name: str, langs: Sequence[str]) -> bool:
    """`de-en`, `iwslt2017-en-de` and `eng_Latn-deu_Latn` all end in their languages."""
    parts = re.split("-" if "-" in name else "_", name)[-len(langs) :]
    return len(parts) == len(langs) and all(fit(a, b, None) is not None for a, b in zip(parts, langs, strict=True))


def choose_config(names: Sequence[str], job: Job) -> str | None:
    """None where the dataset has no choice to make."""
    if job.config in names:
        found = [job.config]
    elif job.config and list(names) != ["default"]:
        found = []
    elif len(names) <= 1:
        return None
    else:
        found = [name for name in names if _is_for(name, job.langs)]
        found = found or [name for name in names if _is_for(name, job.langs[::-1])]
        found = found or [name for name in names if name == "default"]
    if len(found) != 1:
        wanted = repr(job.config) if job.config else "that is plainly for " + " and ".join(job.langs)
        raise HfKaError(
            f"{job.report.name} has no config {wanted}; it has {listed(found or names)}. "
            f"Choose one with {option('config')}."
        )
    job.report.choose("config", str(found[0]))
    return found[0]
