"""Choose among a dataset's splits and configs."""

from collections.abc import Sequence

from hf_ka.data.job import Job
from hf_ka.data.labels import means
from hf_ka.data.report import listed, option
from hf_ka.errors import HfKaError

# The names that datasets give to the split of each role.
SPLITS = {"train": ("train",), "dev": ("validation", "dev", "valid", "val"), "test": ("test", "devtest")}


def split_names(job: Job) -> Sequence[str]:
    """The names that the split may have, best first."""
    if job.split is None:
        return SPLITS[job.role]
    if job.split in SPLITS["dev"]:
        return (job.split, *SPLITS["dev"])
    return (job.split,)


def choose_split(names: Sequence[str], job: Job) -> str:
    """The split that the job asks for. A dataset with one split gives that one, unless another was named."""
    wanted = split_names(job)
    found = [name for name in wanted if name in names]

    if found:
        split = found[0]
    elif len(names) == 1 and not job.split:
        split = names[0]
    else:
        raise HfKaError(
            f"{job.report.name} has no split {wanted[0]!r}; it has {listed(names)}. "
            "Choose one with split= (on the command line, NAME:SPLIT)."
        )

    job.report.choose("split", split)
    return split


def choose_config(names: Sequence[str], job: Job) -> str | None:
    """The config that was named, or else the one for the languages. None where the dataset has no choice to make."""
    if job.config and list(names) != ["default"]:
        found = [name for name in names if name == job.config]
    elif job.config == "default":
        found = ["default"]
    elif len(names) <= 1:
        return None
    else:
        found = _configs_for_languages(names, job.langs)

    if len(found) != 1:
        wanted = repr(job.config) if job.config else "that is plainly for " + " and ".join(job.langs)
        raise HfKaError(
            f"{job.report.name} has no config {wanted}; it has {listed(found or names)}. "
            f"Choose one with {option('config')}."
        )

    job.report.choose("config", found[0])
    return found[0]


def _configs_for_languages(names: Sequence[str], langs: Sequence[str]) -> list[str]:
    forward = [name for name in names if _ends_in_languages(name, langs)]
    backward = [name for name in names if _ends_in_languages(name, langs[::-1])]
    default = [name for name in names if name == "default"]
    return forward or backward or default


def _ends_in_languages(name: str, langs: Sequence[str]) -> bool:
    """`de-en`, `iwslt2017-en-de` and `eng_Latn-deu_Latn` all end in their languages."""
    separator = "-" if "-" in name else "_"
    last_parts = name.split(separator)[-len(langs) :]
    return len(last_parts) == len(langs) and all(map(means, last_parts, langs))
