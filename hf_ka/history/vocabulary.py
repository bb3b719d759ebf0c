"""The report of a vocabulary substitution, as a history stores it."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict, cast


class LanguageRecord(TypedDict):
    """One language before and after the surgery. `tokenization.EVSReport` explains the figures."""

    language: str
    side: str
    is_new: bool
    sentences: int
    unk_before: float
    unk_after: float
    length_before: float
    length_after: float
    entropy_before: float
    entropy_after: float
    unchanged: float
    round_trip_before: NotRequired[float | None]
    round_trip_after: NotRequired[float | None]


class SurgeryRecord(TypedDict):
    """The keys of a surgery's report that the tables, the plots and the model card read."""

    base_model: str
    strategy: str
    init: str
    new_pairs: list[str]
    size_before: int
    size_after: int
    evicted: int
    added: int
    overlap: float
    expected_unchanged: float | None
    languages: list[LanguageRecord]
    origins: NotRequired[dict[str, list[str]]]


def surgery_record(vocabulary: Mapping[str, object]) -> SurgeryRecord:
    """Give `History.vocabulary` its type. It is the JSON that `EVSReport.to_dict` wrote."""
    return cast(SurgeryRecord, vocabulary)
