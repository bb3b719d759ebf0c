"""Find the translation in what a chat model writes: after its thoughts and its opening words, before its remarks."""

import re

THOUGHT_START = "<think>"
THOUGHT_END = "</think>"

# "Here is the translation:", before the translation on its line, or any such words on a line of their own.
_OPENER = re.compile(
    r"""[^\n:]* \bhere(\ is|['’]s)\b [^\n:]* \btranslat [^\n:]* : [*_]* \s*
      | [^\n:]* \btranslat [^\n:]* : [*_\ ]* (\n\s*|$)""",
    re.IGNORECASE | re.VERBOSE,
)


def translation_in(answer: str, source: str) -> str:
    """Empty if the answer holds none. Of a source of one line it is one line: a remark may follow."""
    text = without_thoughts(answer).strip()
    opener = _OPENER.match(text)
    if opener and _colons(text) > _colons(source):  # or else the source itself speaks of a translation
        text = text[opener.end() :]

    lines = _lines(text)
    # Other words before a colon may be an opener, or the translation before a remark. A wrong guess would be learned.
    if len(lines) > 1 and _announces(lines[0]):
        is_in_source = _announces(source.strip().partition("\n")[0])
        if not is_in_source or ("\n" not in source and _announces(lines[1])):
            return ""
    return text if "\n" in source else text.partition("\n")[0].strip()


def has_whole_line(answer: str) -> bool:
    """Whether an unfinished answer holds all that `translation_in` reads for a source of one line."""
    finished = _lines(without_thoughts(answer).rpartition("\n")[0])
    return len(finished) > 1 or (len(finished) == 1 and not _announces(finished[0]))


def has_opener(answer: str) -> bool:
    return _OPENER.match(without_thoughts(answer).strip()) is not None


def without_thoughts(text: str) -> str:
    """What follows a model's thoughts; nothing if they have no end. Their opening tag may have been in the prompt."""
    answer = text.rpartition(THOUGHT_END)[2]
    return "" if answer.lstrip().startswith(THOUGHT_START) else answer


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _announces(line: str) -> bool:
    """Whether it ends in a colon, which may be in Markdown's bold."""
    return line.rstrip().rstrip("*_").endswith((":", "："))


def _colons(text: str) -> int:
    return text.count(":") + text.count("：")
