"""Find the files that a prefix means, and catch files that were named by mistake."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hf_ka.data.formats import ENDINGS, ending, plain_name
from hf_ka.data.job import Job
from hf_ka.data.labels import language_in, pick
from hf_ka.data.report import listed
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

# What may follow a prefix, with the label as its group: as in train.en and train_en.txt, or else as in test.en.xml,
# news-src.en.sgm and app_en.json.
_TEXT_FILE = r"[._-]([^.]+)(?i:\.txt)?"
_STRUCTURED_ENDING = r"(?i:\.(?:xml|sgml?|json|arb))"
_STRUCTURED_FILE = rf"(?:[._-](?:src|ref))?[._-]([^.]+){_STRUCTURED_ENDING}"


def siblings(prefix: Path, rest: str = _TEXT_FILE) -> dict[str, Path]:
    """The files that continue `prefix`, by what follows it: `en` for train.en, train.en.gz or train_en.txt."""
    start = prefix.name.rstrip(".")
    try:
        # Sorted, so that a plain file wins over the archive it came from.
        paths = sorted(path for path in prefix.parent.iterdir() if path.name.startswith(start))
    except OSError:
        return {}

    found: dict[str, Path] = {}
    for path in paths:
        match = re.fullmatch(re.escape(start) + rest, plain_name(path))
        if match and path.is_file():
            found.setdefault(match[1], path)
    return found


def pick_files(by_label: dict[str, Path], job: Job) -> list[Path] | None:
    """The file of each language, or None if one is absent."""
    labels = list(by_label)
    picks = pick(labels, replace(job, columns=None), remedy="Name the files themselves.")
    if picks is None:
        return None
    return [by_label[labels[index]] for index in picks]


def files_of(prefix: Path, job: Job) -> list[Path] | None:
    """One file a language, or the one table or memory with that name. None if nothing begins with `prefix`."""
    found = siblings(prefix)
    sides = pick_files(found, job)
    if sides:
        return sides

    whole_corpora = [path for label, path in found.items() if label.lower() in (*ENDINGS, "txt")]
    if len(whole_corpora) == 1:
        return whole_corpora

    structured = siblings(prefix, _STRUCTURED_FILE)
    sides = pick_files({label: path for label, path in structured.items() if language_in(label)}, job)
    if sides or not found:
        return sides

    wanted = " and ".join(f"{prefix.name}.{lang or 'txt'}" for lang in job.langs)
    present = listed([path.name for path in found.values()])
    raise HfKaError(
        f"{prefix} should be a file, or the start of {wanted}, but there is only {present}. "
        "Check the languages, or name the files themselves."
    )


def _language_in_name(path: Path) -> str | None:
    stem = plain_name(path).removesuffix(".txt")
    stem = re.sub(f"{_STRUCTURED_ENDING}$", "", stem)
    return language_in(re.split(r"[._]", stem)[-1])


def check_order(paths: Sequence[Path], job: Job) -> None:
    """Refuse two files whose names say that the target comes first."""
    source_code, target_code = map(language_of, job.langs)
    if source_code is None or target_code is None or source_code == target_code:
        return

    if [_language_in_name(path) for path in paths] == [target_code, source_code]:
        raise HfKaError(
            f"{paths[0]} is given as {job.langs[0]} and {paths[1]} as {job.langs[1]}. Put the source first."
        )


def check_is_whole(path: Path, job: Job) -> None:
    """Refuse train.en where train was meant."""
    if not job.is_parallel or job.format or ending(path) in ENDINGS:
        return

    codes = {language_of(lang) for lang in job.langs} - {None}
    if language_in(ending(path)) not in codes:
        return

    prefix = path.with_name(Path(plain_name(path)).stem)
    if codes <= {language_in(label) for label in siblings(prefix)}:
        raise HfKaError(f"{path} holds one language. Name the prefix {prefix}, which means both files.")
