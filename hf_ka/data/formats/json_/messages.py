"""The texts of a document that is all in one language, by their keys: a locale file, or a list of sentences."""

from collections.abc import Iterator, Mapping

from hf_ka.data.columns.labels import language_in, means
from hf_ka.data.formats.keyed import KeyedTexts
from hf_ka.data.report import listed
from hf_ka.errors import HfKaError
from hf_ka.terminal import printable

# The key of the text where each message is an object that also holds notes for the translator.
_MESSAGE_KEYS = ("message", "defaultMessage", "string")
_NOTE_KEYS = {"description", "placeholders", "context", "comment", "developer_comment", "character_limit"}

# The keys of a sentence and of its name, in a list of records.
_TEXT_KEYS = ("text", "sentence", "translation", "value", *_MESSAGE_KEYS)
_ID_KEYS = ("id", "key")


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
