"""Pair the texts of two files, one a language, by a key: a message's name in locale files, or a sentence's id."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hf_ka.data.job import Job, Rows
from hf_ka.data.labels import language_in, means
from hf_ka.data.report import Place, listed
from hf_ka.errors import HfKaError
from hf_ka.terminal import printable

# For each key, the place of its text in the file and the text itself.
KeyedTexts = dict[object, tuple[Place, object]]

# The key of the text where each message is an object that also holds notes for the translator.
_MESSAGE_KEYS = ("message", "defaultMessage", "string")
_NOTE_KEYS = {"description", "placeholders", "context", "comment", "developer_comment", "character_limit"}

# The keys of a sentence and of its name, in a list of records.
_TEXT_KEYS = ("text", "sentence", "translation", "value", *_MESSAGE_KEYS)
_ID_KEYS = ("id", "key")


def join(sources: KeyedTexts, targets: KeyedTexts, paths: Sequence[Path], job: Job) -> Rows:
    """The pairs in the order of the source file. A key that only one file has is counted."""
    if targets and sources.keys().isdisjoint(targets):
        raise HfKaError(
            f"{paths[0]} has {len(sources):,} texts and {paths[1]} has {len(targets):,}, and they share no key, so "
            "they are not aligned. Check that one translates the other."
        )

    for key, (place, source) in sources.items():
        if key in targets:
            _, target = targets[key]
            yield place, (source, target)
        else:
            job.report.drop("only in the source file", place)

    for key, (place, _) in targets.items():
        if key not in sources:
            job.report.drop("only in the target file", place)


def messages_in(document: object, lang: str, name: str) -> KeyedTexts:
    """Each text by its key. `name` is what to call the document in a message."""
    if isinstance(document, list):
        document = _texts_of_records(document, name)
    elif isinstance(document, dict):
        document = _without_notes(_without_language_root(document, lang))

    return {key: (printable(key), text) for key, text in leaves(document)}


def leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Every value that holds no others, with its keys joined by dots, so that flat and nested files match."""
    if isinstance(value, dict):
        children = list(value.items())
    elif isinstance(value, list):
        # With the length in the key, two lists of unequal length do not pair at all, and so cannot shift.
        children = [(f"{number}/{len(value)}", item) for number, item in enumerate(value, 1)]
    else:
        yield path, value
        return

    for key, child in children:
        yield from leaves(child, f"{path}.{key}" if path else key)


def _without_language_root(document: dict[str, object], lang: str) -> Mapping[str, object]:
    """Some frameworks put all messages under the language's code."""
    if len(document) == 1:
        ((key, messages),) = document.items()
        if isinstance(messages, dict) and language_in(key) and means(key, lang):
            return messages
    return document


def _without_notes(document: Mapping[str, object]) -> dict[str, object]:
    """The messages alone. Flutter keeps notes under keys with an @; browser extensions keep them beside each text."""
    messages = {key: value for key, value in document.items() if not key.startswith("@") and key != "$schema"}
    objects = {key: value for key, value in messages.items() if isinstance(value, dict)}

    for text_key in _MESSAGE_KEYS:
        are_annotated = all(value.keys() - _NOTE_KEYS == {text_key} for value in objects.values())
        if are_annotated and len(objects) == len(messages):
            return {key: value[text_key] for key, value in objects.items()}
    return messages


def _texts_of_records(items: list[object], name: str) -> object:
    """The text of each record: by its id where all have their own, and else by position."""
    records = [item for item in items if isinstance(item, dict)]
    if not records:
        return items

    text_key = next((key for key in _TEXT_KEYS if isinstance(records[0].get(key), str)), None)
    if text_key is None:
        keys = listed(list(records[0]))
        raise HfKaError(f"The records of {name} have the keys {keys}. Keep each sentence under 'text'.")

    for id_key in _ID_KEYS:
        by_id = {str(record[id_key]): record.get(text_key) for record in records if id_key in record}
        if len(by_id) == len(items):
            return by_id
    return [item.get(text_key) if isinstance(item, dict) else item for item in items]
