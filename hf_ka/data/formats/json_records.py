"""Find the records that lie at any depth inside a JSON value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hf_ka.data.formats.keyed import leaves
from hf_ka.data.job import Job
from hf_ka.data.labels import LANGUAGE_COLUMNS, fits, names_a_language, pick
from hf_ka.data.records import fields_of
from hf_ka.files import JsonObject
from hf_ka.languages import language_of

Record = Mapping[object, object]

# The keys that lead to a value, with ITEM for each step into a list.
KeyPath = tuple[str, ...]
ITEM = "[]"

_MAX_CACHED = 10_000

# The keys of a side that is an object, in lower case and without separators.
_TEXT_KEYS = ("text", "value", "content", "sentence", "segment", "string", "translation")
_LANGUAGE_KEYS = ("lang", "language", "locale", "langcode", "languagecode", "code")


@dataclass(frozen=True)
class _LabelledText:
    """A side of a pair that states its language, such as {"lang": "de", "text": "Hund"}."""

    lang: str
    text: object


@dataclass(frozen=True)
class Found:
    """A record, and where in the document it lies."""

    path: KeyPath
    record: object


class RecordFinder:
    """Looks for objects that have the job's languages."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._picked: dict[tuple[object, ...], list[object]] = {}

    def find(self, value: object, path: KeyPath, outer: Record) -> list[Found]:
        """The records in `value`, or none. `outer` holds the languages that the objects around it state."""
        if isinstance(value, list):
            return self._find_in_list(value, path, outer)
        if isinstance(value, dict):
            return self._find_in_object(value, path, outer)
        return []

    def find_in_members(self, members: Record, path: KeyPath, outer: Record, *, has_lists: bool = False) -> list[Found]:
        """The records below an object that is not one itself. `has_lists` says that some were taken from it already."""
        outer = stated_languages(members, outer)
        found = []
        for key, value in members.items():
            found += self.find(value, (*path, str(key)), outer)

        # Beside a list of records, a lone object with a `source` and a `target` describes the corpus.
        if has_lists or any(ITEM in one.path[len(path) :] for one in found):
            return [one for one in found if ITEM in one.path[len(path) :] or self.has_language(one.record)]
        return found

    def has_language(self, value: object) -> bool:
        """Whether a value is an object with a text in one of the languages, and so a record and no container."""
        if not isinstance(value, Mapping):
            return False
        return any(isinstance(text, str) and names_a_language(str(key), self._job) for key, text in value.items())

    def is_plain_record(self, value: object) -> bool:
        """Whether a value has both languages, and only texts and numbers. Such a record needs no search."""
        if not isinstance(value, dict) or not self._job.is_parallel:
            return False
        record = fields_of(value)
        return set(map(type, record.values())) <= {str, int, float} and bool(self._keys(record))

    def is_record(self, value: Record) -> bool:
        return bool(self._values(value))

    def _lists_all_sides(self, value: object) -> bool:
        """Whether a value is a list with one side for each of several languages, the job's among them."""
        if not isinstance(value, list):
            return False
        sides = _by_language(sides_in(value))
        return len(sides) == len(value) > 1 and self.is_record(sides)

    def _find_in_list(self, items: list[object], path: KeyPath, outer: Record) -> list[Found]:
        if self._lists_all_sides(items):
            return [Found(path, _by_language(sides_in(items)))]

        by_item = [self.find(item, (*path, ITEM), outer) for item in items]
        if not any(by_item):
            return []

        # The items of a list of records that lack a language are passed on too, so that they are counted.
        found = []
        for item, records in zip(items, by_item, strict=True):
            found += records or [Found((*path, ITEM), nearest_record(item))]
        return found

    def _find_in_object(self, value: Record, path: KeyPath, outer: Record) -> list[Found]:
        record = fields_of(value)
        values = self._values(record)
        if _all_of_type(values, list):
            return self.find_in_members(record, path, outer) or self._pair_by_key(record, path)

        # Monolingual text would be found under `text`, whichever language that is in.
        states_language = not self._job.is_parallel and all(self._job.langs) and _own_side(value) is not None
        if not _all_of_type(values, str) or states_language:
            record = self._with_plain_sides(fields_of(self._with_plain_sides(value, path)), path)
            values = self._values(record)

        # An object for each language holds its messages. One for the `source` and the `target` describes them.
        if _all_of_type(values, dict):
            are_languages = all(names_a_language(str(key), self._job) for key in self._keys(record))
            return self._pair_by_key(record, path) if are_languages else self.find_in_members(value, path, outer)

        if values and not self._only_names_languages(record, values, path):
            return [Found(path, {**outer, **record} if outer else record)]
        if self.has_language(record):
            return [] if values or path[-1:] == (ITEM,) else [Found(path, record)]
        return self.find_in_members(value, path, outer)

    def _keys(self, record: Record) -> list[object]:
        """The key of each of the job's languages, or none if one is absent."""
        keys = tuple(record)
        if keys not in self._picked:
            if len(self._picked) > _MAX_CACHED:
                self._picked.clear()
            picks = pick([str(key) for key in keys], self._job) or []
            self._picked[keys] = [keys[index] for index in picks]
        return self._picked[keys]

    def _values(self, record: Record) -> list[object]:
        return [record[key] for key in self._keys(record)]

    def _only_names_languages(self, record: Record, values: Sequence[object], path: KeyPath) -> bool:
        """Such as {"source": "en", "target": "de"}, beside the pairs or around them."""
        holds_others = any(isinstance(value, list | dict) for value in record.values())
        if path[-1:] == (ITEM,) and not holds_others:
            return False
        return all(isinstance(value, str) and names_a_language(value, self._job) for value in values)

    def _with_plain_sides(self, record: Record, path: KeyPath) -> Record:
        """The record with each side that is an object replaced by its text, under its language if it states one."""
        whole_records = [value for value in record.values() if self._lists_all_sides(value)]
        if len(whole_records) > 1:
            return record

        plain: dict[object, object] = {}
        sides: list[_LabelledText] = []

        for key, value in record.items():
            member_sides = sides_in(value)
            text_key = _text_key_of(value)
            # At the top of a document, an object for each language holds that language's messages.
            is_named_side = bool(path) and any(rank is not None for rank in fits(str(key), self._job))

            if member_sides:
                sides += member_sides
            elif isinstance(value, dict) and text_key and is_named_side and not _holds_sides(value):
                plain[key] = value[text_key]
            else:
                plain[key] = value

        # A sentence may state its own language, and hold its translations.
        sentence = _own_side(record)
        if sentence and sides:
            del plain[_text_key_of(record)]
            sides.insert(0, sentence)

        by_language = _by_language(sides)
        if len(by_language) < len(sides) and self.is_record(by_language):
            self._job.report.note("where a record has a language twice, the first is read")
        return {**by_language, **plain}

    def _pair_by_key(self, record: Record, path: KeyPath) -> list[Found]:
        """Records from an object that holds a list, or a tree of messages, for each language."""
        texts = {label: dict(leaves(_texts_of(record[label]))) for label in self._keys(record)}
        all_keys: dict[str, None] = {}
        for by_key in texts.values():
            all_keys.update(dict.fromkeys(by_key))

        found = []
        for key in all_keys:
            pair = {label: by_key.get(key) for label, by_key in texts.items()}
            found.append(Found((*path, key), pair))
        return found


def stated_languages(members: Record | JsonObject, outer: Record) -> Record:
    """The members that say which languages the records inside an object are in, or else those of `outer`."""
    for source_key, target_key in LANGUAGE_COLUMNS:
        if source_key in members and target_key in members:
            return {source_key: members[source_key], target_key: members[target_key]}
    return outer


def nearest_record(value: object) -> object:
    """What comes nearest to a record in a value that holds none, so that an error can list its keys."""
    if not isinstance(value, dict):
        return value

    sides = _by_language(sides_in(list(value.values())))
    if sides:
        return sides

    records = _first_list_of_objects(value)
    if records:
        return _by_language(sides_in(records)) or nearest_record(records[0])
    return value


def _first_list_of_objects(value: object) -> list[object]:
    if isinstance(value, dict):
        return next(filter(None, map(_first_list_of_objects, value.values())), [])
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return value
    return []


def _by_language(sides: Sequence[_LabelledText]) -> Record:
    """The first text of each language."""
    texts: dict[object, object] = {}
    for side in sides:
        texts.setdefault(side.lang, side.text)
    return texts


def _texts_of(value: object) -> object:
    """A list with each sentence that is an object replaced by its text, so that ids and notes are not paired."""
    if not isinstance(value, list):
        return value
    return [item.get(_text_key_of(item)) if isinstance(item, dict) else item for item in value]


def _all_of_type(values: Sequence[object], kind: type) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _text_key_of(value: object) -> str | None:
    """The key under which an object keeps its text."""
    return _key_among(value, _TEXT_KEYS)


def _own_side(value: object) -> _LabelledText | None:
    """The language and the text that an object states."""
    language_key = _key_among(value, _LANGUAGE_KEYS)
    text_key = _text_key_of(value) if language_key else None
    if isinstance(value, Mapping) and text_key and language_of(value[language_key] or ""):
        return _LabelledText(value[language_key], value[text_key])
    return None


def sides_in(value: object) -> list[_LabelledText]:
    """The sides that a value is, or lists. A sentence that holds its translations is a whole record, and no side."""
    sides = []
    for item in value if isinstance(value, list) else [value]:
        side = _own_side(item)
        if side and not _holds_sides(item):
            sides.append(side)
    return sides


def _holds_sides(value: object) -> bool:
    """Whether a member of an object is a side or a list of sides."""
    return isinstance(value, Mapping) and any(map(sides_in, value.values()))


def _key_among(value: object, names: tuple[str, ...]) -> str | None:
    """The key that has the first of `names` to occur, however it is spelled, and that holds text or null."""
    if not isinstance(value, Mapping):
        return None

    keys = {}
    for key, member in value.items():
        if member is None or isinstance(member, str):
            keys[key.lower().replace("-", "").replace("_", "")] = key
    return next((keys[name] for name in names if name in keys), None)
