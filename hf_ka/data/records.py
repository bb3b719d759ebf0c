"""Rows from records that label their own values: JSON objects, translation units, dicts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from hf_ka.data.job import Job, Rows
from hf_ka.data.labels import Fit, fit, language_columns, no_match, note_picks, oriented, pick

# A position, and whatever was found there.
Records = Iterator[tuple[int, object]]

_LOOK_AHEAD = 200  # records whose labels are known before the first one is matched
_MAX_LABELS = 1000
_MAX_CACHED = 10_000
_TRANSLATION_KEYS = ("translation", "translations", "Translation", "TRANSLATION")


@dataclass(frozen=True)
class _WantedKeys:
    """What to take from the records that have one set of keys."""

    text_keys: Sequence[object] = ()  # empty if a language is absent
    language_keys: Sequence[object] = ()  # where the record itself states its two languages


class _Matcher:
    """Finds the languages in each record. Records may differ in their keys, so each set is matched on its own."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.labels: dict[str, None] = {}  # all that were seen, in order
        self._wanted_keys: dict[tuple[object, ...], _WantedKeys] = {}

    def remember(self, labels: Iterable[object]) -> None:
        if len(self.labels) < _MAX_LABELS:
            self.labels.update(dict.fromkeys(map(str, labels)))

    def values_of(self, record: Mapping[object, object], place: int) -> Sequence[object] | None:
        """The record's value for each language, or None if it lacks one."""
        keys = tuple(record)
        if keys not in self._wanted_keys:
            if len(self._wanted_keys) > _MAX_CACHED:
                self._wanted_keys.clear()
            self.remember(keys)
            self._wanted_keys[keys] = self._find_keys(keys, place)
        wanted = self._wanted_keys[keys]

        values = [record[key] for key in wanted.text_keys]
        if not wanted.language_keys:
            return values or None

        stated = [record[key] for key in wanted.language_keys]
        self.remember(stated)
        return oriented(values, stated, self.job)

    def _find_keys(self, keys: Sequence[object], place: int) -> _WantedKeys:
        unwanted = self._other_regions()
        labels = ["" if key in unwanted else str(key) for key in keys]
        picks = pick(labels, self.job)
        if picks is None:
            return _WantedKeys()

        note_picks([labels[index] for index in picks], self.job, place)
        stating = language_columns(labels, picks, self.job) or []
        return _WantedKeys([keys[index] for index in picks], [keys[index] for index in stating])

    def _other_regions(self) -> set[str]:
        """The labels to pass over: pt-PT stands in for pt-BR only in a corpus that has no pt-BR."""
        if self.job.columns:
            return set()

        unwanted = set()
        for lang in self.job.langs:
            ranks = {label: fit(label, lang) for label in self.labels}
            has_own_region = any(rank is not None and rank < Fit.OTHER_REGION for rank in ranks.values())
            if has_own_region:
                unwanted |= {label for label, rank in ranks.items() if rank is Fit.OTHER_REGION}
        return unwanted - set(self.job.langs)


def fields_of(record: Mapping[object, object]) -> Mapping[object, object]:
    """The record with the contents of its `translation` raised to the top."""
    for key in _TRANSLATION_KEYS:
        translation = record.get(key)
        if isinstance(translation, Mapping):
            others = {name: value for name, value in record.items() if name != key}
            return {**others, **_by_language(translation)}
    return record


def _by_language(translation: Mapping[object, object]) -> Mapping[object, object]:
    """The Hub's TranslationVariableLanguages holds a list of languages and a list of texts."""
    languages = translation.get("language")
    texts = translation.get("translation")
    if not isinstance(languages, list) or not isinstance(texts, list):
        return translation

    # Reversed, so that the first text of a language wins.
    labelled = list(zip(map(str, languages), texts, strict=False))
    return dict(reversed(labelled))


def _unlabelled_values(record: object, job: Job) -> Sequence[object] | None:
    """A bare pair, or a bare sentence of monolingual text."""
    values = [record] if isinstance(record, str) else record
    if isinstance(values, list | tuple) and len(values) == len(job.langs):
        return values
    return None


def select(records: Records, job: Job, what: str = "keys") -> Rows:
    """The job's languages from each record. `what` is the word for the labels in a message."""
    matcher = _Matcher(job)
    first_records = list(islice(records, _LOOK_AHEAD))
    for _, record in first_records:
        if isinstance(record, Mapping):
            matcher.labels.update(dict.fromkeys(map(str, fields_of(record))))

    any_matched = False
    for place, record in chain(first_records, records):
        if isinstance(record, Mapping):
            values = matcher.values_of(fields_of(record), place)
            reason = "lacks one of the languages"
        else:
            values = _unlabelled_values(record, job)
            reason = "not a pair" if job.is_parallel else "not text"

        if values is None:
            job.report.drop(reason, place)
        else:
            any_matched = True
            yield place, values

    if matcher.labels and not any_matched:
        raise no_match(matcher.labels, job, what)
