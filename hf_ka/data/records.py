"""Rows from records that label their own values: JSON objects, translation units, dicts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from hf_ka.data.job import Job, Rows
from hf_ka.data.labels import OTHER_REGION, fit, no_match, note_picks, oriented, pick, stated_languages

_AHEAD = 200


def _fields(record: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """The record with the contents of its `translation` raised to the top."""
    for key in ("translation", "translations", "Translation", "TRANSLATION"):
        if isinstance(inner := record.get(key), Mapping):
            languages, texts = inner.get("language"), inner.get("translation")
            if isinstance(languages, list) and isinstance(texts, list):  # the Hub's TranslationVariableLanguages
                inner = dict(reversed(list(zip(map(str, languages), texts, strict=False))))
            return {**{name: value for name, value in record.items() if name != key}, **inner}
    return record


def _other_regions(labels: Iterable[str], job: Job) -> set[str]:
    """pt-PT stands in for pt-BR only in a corpus that has no pt-BR."""
    unwanted = set()
    for lang in () if job.columns else job.langs:
        ranks = {label: rank for label in labels if (rank := fit(label, lang, None)) is not None}
        if min(ranks.values(), default=OTHER_REGION) < OTHER_REGION:
            unwanted |= {label for label, rank in ranks.items() if rank == OTHER_REGION}
    return unwanted - set(job.langs)


def select(records: Iterator[tuple[int, Any]], job: Job, what: str = "keys") -> Rows:
    """Records may differ in their labels, so each set of labels is matched on its own."""
    ahead = list(islice(records, _AHEAD))
    seen = {str(key): None for _, record in ahead if isinstance(record, Mapping) for key in _fields(record)}
    plans: dict[tuple[Any, ...], tuple[list[Any], list[Any]]] = {}
    matched = False
    for place, record in chain(ahead, records):
        if not isinstance(record, Mapping):
            row = [record] if isinstance(record, str) else record
            if isinstance(row, list | tuple) and len(row) == len(job.langs):
                matched = True
                yield place, row
            else:
                job.report.drop("not a pair" if len(job.langs) == 2 else "not text", place)
            continue
        record = _fields(record)
        if (keys := tuple(record)) not in plans:
            if len(plans) > 10_000:
                plans.clear()
            seen.update(dict.fromkeys(map(str, keys if len(seen) < 1000 else ())))
            plans[keys] = _plan(keys, _other_regions(seen, job), job, place)
        chosen, stating = plans[keys]
        values: Any = [record[key] for key in chosen]
        if stating:
            stated = [record[key] for key in stating]
            seen.update(dict.fromkeys(map(str, stated if len(seen) < 1000 else ())))
            values = oriented(values, stated, job)
        if values:
            matched = True
            yield place, values
        else:
            job.report.drop("lacks one of the languages", place)
    if seen and not matched:
        raise no_match(seen, job, what)


def _plan(keys: Sequence[Any], unwanted: set[str], job: Job, place: int) -> tuple[list[Any], list[Any]]:
    labels = ["" if key in unwanted else str(key) for key in keys]
    picks = pick(labels, job)
    if picks is None:
        return [], []
    note_picks([labels[index] for index in picks], job, place)
    return [keys[index] for index in picks], [keys[index] for index in stated_languages(labels, picks, job) or ()]
