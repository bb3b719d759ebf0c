"""Find the files that a prefix or a folder means."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hf_ka.data.formats import ENDINGS, ending, plain_name
from hf_ka.data.job import Job, listed
from hf_ka.data.labels import language_in, pick
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of


def siblings(prefix: Path) -> dict[str, Path]:
    """The files that continue `prefix`, by what follows it: `en` for train.en, train.en.gz or train_en.txt."""
    found: dict[str, Path] = {}
    start = re.escape(prefix.name.rstrip("."))
    try:
        # Sorted, so that a plain file wins over the archive it came from.
        files = sorted(path for path in prefix.parent.iterdir() if path.name.startswith(prefix.name.rstrip(".")))
    except OSError:
        return found
    for path in files:
        if (match := re.fullmatch(rf"{start}[._-]([^.]+)(?i:\.txt)?", plain_name(path))) and path.is_file():
            found.setdefault(match[1], path)
    return found


def files_of(prefix: Path, job: Job) -> list[Path] | None:
    """One file a language, or the one table or memory with that name. None if nothing begins with `prefix`."""
    if not (found := siblings(prefix)):
        return None
    labels = list(found)
    if picks := pick(labels, replace(job, columns=None), remedy="Name the files themselves."):
        return [found[labels[index]] for index in picks]
    whole = [path for label, path in found.items() if label.lower() in ENDINGS or label.lower() == "txt"]
    if len(whole) == 1:
        return whole
    wanted = " and ".join(f"{prefix.name}.{lang or 'txt'}" for lang in job.langs)
    raise HfKaError(
        f"{prefix} should be a file, or the start of {wanted}, but there is only "
        f"{listed([path.name for path in found.values()])}. Check the languages, or name the files themselves."
    )


def check_order(paths: Sequence[Path], job: Job) -> None:
    codes = [language_of(lang) for lang in job.langs]
    named = [language_in(re.split(r"[._]", plain_name(path).removesuffix(".txt"))[-1]) for path in paths]
    if all(codes) and codes[0] != codes[1] and named == codes[::-1]:
        raise HfKaError(
            f"{paths[0]} is given as {job.langs[0]} and {paths[1]} as {job.langs[1]}. Put the source first."
        )


def check_is_whole(path: Path, job: Job) -> None:
    """Refuse train.en where train was meant."""
    prefix = path.with_name(Path(plain_name(path)).stem)
    codes = {language_of(lang) for lang in job.langs} - {None}
    if len(job.langs) == 1 or job.format or ending(path) in ENDINGS or language_in(ending(path)) not in codes:
        return
    if codes <= {language_in(label) for label in siblings(prefix)}:
        raise HfKaError(f"{path} holds one language. Name the prefix {prefix}, which means both files.")
