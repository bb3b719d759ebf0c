"""The forms in which a script gives its data: one corpus, corpora by language pair, or rows that it tokenised."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeGuard

from datasets import Dataset, DatasetDict

from hf_ka.data import CorpusSource
from hf_ka.data.job import Job
from hf_ka.data.loading import load
from hf_ka.errors import HfKaError
from hf_ka.languages import languages_of, pair_name, pair_of

TextData: TypeAlias = CorpusSource | Mapping[str, CorpusSource]
TokenisedRow: TypeAlias = Mapping[str, Sequence[int]]
TokenisedData: TypeAlias = Sequence[TokenisedRow]  # a Dataset, or anything else that has rows and a length

_LABEL_ATTRIBUTE = "_hf_ka_file"
_NAMES_OF_SPLITS = ("", "train", "dev", "valid", "validation", "test")


def is_tokenised(data: object) -> TypeGuard[TokenisedData]:
    """Whether the rows hold `input_ids` in place of text."""
    if isinstance(data, Dataset):
        return "input_ids" in data.column_names
    if isinstance(data, str | Mapping) or not hasattr(data, "__getitem__") or not hasattr(data, "__len__"):
        return False
    return len(data) > 0 and isinstance(data[0], Mapping) and "input_ids" in data[0]


def is_by_pair(data: object) -> TypeGuard[Mapping[str, CorpusSource]]:
    """A DatasetDict is a mapping too, but its keys are splits."""
    return isinstance(data, Mapping) and not isinstance(data, DatasetDict)


def texts_by_name(
    data: TextData, default_pair: str | None, read: Callable[[CorpusSource, Job], Dataset] = load
) -> dict[str, Dataset]:
    """Read one corpus in `default_pair`, or a mapping such as {"en-de/news": ..., "en-de/legal": ..., "en-fr": ...}."""
    if not is_by_pair(data):
        if default_pair is None:
            raise HfKaError("The direction is unknown. Set source_lang and target_lang, such as en and de.")
        return {default_pair: named_after(data, read(data, Job(languages_of(default_pair), for_a_run=True)))}

    if not data:
        raise HfKaError("No corpus was given. Map at least one pair, such as en-de, to its data.")
    texts = {}
    for name, source in data.items():
        languages = languages_of(name)
        label = name.removeprefix(pair_of(name))
        texts[pair_name(*languages) + label] = named_after(source, read(source, Job(languages, for_a_run=True)))
    return texts


def named_after(source: object, text: Dataset) -> Dataset:
    """Note on `text` the name of the file that it was read from. A file such as `train` goes by its folder."""
    label = file_label(source) if isinstance(source, Dataset) else None
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.abspath(os.fspath(source).partition(",")[0]))
        stem = path.name.partition(".")[0]
        label = path.parent.name if stem.lower() in _NAMES_OF_SPLITS else stem
    if label:
        setattr(text, _LABEL_ATTRIBUTE, label)
    return text


def file_label(text: Dataset) -> str | None:
    return getattr(text, _LABEL_ATTRIBUTE, None)
