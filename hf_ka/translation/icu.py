"""The branches of an ICU message, such as `{n, plural, one {# file} other {# files}}`, are texts to translate."""

from collections.abc import Mapping
from operator import methodcaller

import regex

from hf_ka.translation.masking import MANY, ONE
from hf_ka.translation.placeholders import BRACES, ICU_HEAD, find_placeholders, outside_placeholders
from hf_ka.translation.sentences import without_added_stop

_HEAD = regex.compile(ICU_HEAD)
_BRANCH = regex.compile(rf"(?P<key>[^\s{{}},]*+)\s*+(?P<body>{BRACES})")
_OPENS_A_QUOTE = regex.compile(r"(?<=\p{L})'(?=[{#]|$)")


def branches_of(text: str) -> list[str]:
    """Those of the text's outermost messages, with a variable in the place of `#`."""
    return [shown for message in _messages(text) for _, shown in _branches(message)]


def with_branches(source: str, translation: str, translated: Mapping[str, str]) -> str:
    """A translation that has carried the source's messages over, with `translated` in the place of their branches."""
    messages = {}
    for message in _messages(source):
        new = message
        for branch, shown in reversed(_branches(message)):
            body = without_added_stop(shown, translated[shown]).replace(ONE, "#").replace(MANY, "#")
            # French's l'{name} would quote the variable.
            if "'" not in shown:
                body = _OPENS_A_QUOTE.sub("’", body)
            new = f"{new[: branch.start('body')]}{{{body}}}{new[branch.end('body') :]}"
        messages[message] = new

    for span in reversed(find_placeholders(translation) if messages else []):
        translation = translation[: span.start] + messages.get(span.text, span.text) + translation[span.end :]
    return translation


def _messages(text: str) -> list[str]:
    return [span.text for span in find_placeholders(text) if _HEAD.match(span.text)] if _HEAD.search(text) else []


def _branches(message: str) -> list[tuple[regex.Match[str], str]]:
    """Each with the text that the model is given."""
    branches = []
    for branch in _BRANCH.finditer(message, 1):
        count = ONE if branch["key"] in ("one", "=1") else MANY
        # A `select` has no number of its own, but it may be inside a `plural`.
        shown = outside_placeholders(branch["body"][1:-1], methodcaller("replace", "#", count))
        branches.append((branch, shown))
    return branches
