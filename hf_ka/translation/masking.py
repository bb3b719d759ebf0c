"""Swap the spans of a sentence for stand-ins that a model copies, and swap them back in its translation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import regex

from hf_ka.translation.placeholders import Kind, Span


@dataclass(frozen=True)
class Style:
    """How stand-ins are written: each template takes a number."""

    word: str
    tag: str
    first_number: int = 1

    def examples(self) -> list[str]:
        return [template.format(self.first_number) for template in (self.word, self.tag)]


# Models have learnt to copy names, numbers and footnote marks, and a mark disturbs a sentence least. The best is first.
STYLES = (Style("X{}", "[{}]"), Style("X{}", "X{}"), Style("{}", "{}", first_number=71))

# Spans with only this between them, as in `%s/%s`, get one stand-in: the fewer there are, the fewer get lost.
_JOINT = regex.compile(r"[ ./:=@|-]{0,2}")


@dataclass(frozen=True)
class _StandIn:
    name: str
    original: str
    # Whether a space had to be put between the stand-in and a word, as in `<b>Save`.
    padded_left: bool
    padded_right: bool

    @property
    def padded(self) -> str:
        left = " " if self.padded_left else ""
        right = " " if self.padded_right else ""
        return f"{left}{self.name}{right}"

    @property
    def pattern(self) -> str:
        """Matches the stand-in in a translation, with the spaces that were put around it."""
        left = " ?" if self.padded_left else ""
        right = " ?" if self.padded_right else ""
        return rf"{left}(?<!\d){regex.escape(self.name)}(?!\d){right}"


@dataclass(frozen=True)
class Masked:
    """A sentence as the model is shown it."""

    text: str
    stand_ins: Sequence[_StandIn]

    def restore(self, translation: str) -> str | None:
        """The translation with the originals put back. None unless it has each stand-in exactly once."""
        if not self.stand_ins:
            return translation

        # One pass, since an original may itself look like a stand-in.
        any_stand_in = regex.compile("|".join(stand_in.pattern for stand_in in self.stand_ins))
        originals = {stand_in.name: stand_in.original for stand_in in self.stand_ins}
        found = [name.strip() for name in any_stand_in.findall(translation)]
        if sorted(found) != sorted(originals):
            return None
        return any_stand_in.sub(lambda match: originals[match[0].strip()], translation)


def mask(sentence: str, spans: Sequence[Span], style: Style) -> Masked:
    """Replace the spans with stand-ins of one of the `STYLES`."""
    numbers = _unused_numbers(sentence, style.first_number)

    parts = []
    stand_ins = []
    position = 0
    for span in joined(sentence, spans):
        letter_before = sentence[: span.start][-1:].isalnum()
        letter_after = sentence[span.end :][:1].isalnum()
        template = style.tag if span.kind == Kind.TAG else style.word
        stand_in = _StandIn(template.format(next(numbers)), span.text, letter_before, letter_after)

        stand_ins.append(stand_in)
        parts += [sentence[position : span.start], stand_in.padded]
        position = span.end

    return Masked("".join(parts) + sentence[position:], stand_ins)


def joined(sentence: str, spans: Sequence[Span]) -> list[Span]:
    """The spans, with neighbours made into one."""
    result: list[Span] = []
    for span in spans:
        if result and _JOINT.fullmatch(sentence, result[-1].end, span.start):
            start = result[-1].start
            result[-1] = replace(result[-1], end=span.end, text=sentence[start : span.end])
        else:
            result.append(span)
    return result


def _unused_numbers(sentence: str, first: int) -> Iterator[int]:
    """Numbers that the sentence does not hold, so that none of its own words can pass for a stand-in."""
    used = set(regex.findall(r"\d+", sentence))
    return (number for number in count(first) if str(number) not in used)
