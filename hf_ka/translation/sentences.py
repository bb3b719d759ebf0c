"""Cut a text into the sentences that a model is shown, and the layout between them, which it never sees."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex
import sentencex

from hf_ka.languages import language_of
from hf_ka.translation.placeholders import Kind, Span, find_placeholders, is_closing, tag_name, tag_pairs

# In the outline of a text, each character of a placeholder is one of these. Neither is ever cut through.
_MARKUP = "\ue000"
_FILLER = "\ue001"
_BREAK = "\n"

_BLOCK_TAG = regex.compile(r"</?(?:br|hr|p|div|li|[uod]l|d[dt]|t[rdh]|table|h[1-6]|blockquote)(?:[ /].*)?>", regex.I)
_STOP = regex.compile(r"\p{Sentence_Terminal}")
# Tokenizers drop tabs, line breaks and other control characters, so these part the text like block tags.
_CONTROL_CHARACTER = regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]")
# An emoji at either end of a sentence is no part of its grammar, and so counts as markup.
_EMOJI = regex.compile(
    r"(?:\p{Emoji_Presentation}|\p{Extended_Pictographic}\uFE0F)"
    r"(?:[\uFE0F\U000E0020-\U000E007F]|\u200D\p{Extended_Pictographic})*"  # its variants, and what is joined to it
)
_STRETCH = regex.compile(rf"[^{_BREAK}]+")
_CONTENT = regex.compile(rf"[^\s{_MARKUP}](?:.*[^\s{_MARKUP}])?")

# sentencex is shown spaces for these. It does not split inside quotes, and a no-break space can crash it.
_HIDDEN_FROM_SPLITTER = regex.compile(rf'[\s"“”„«»{_MARKUP}]')
_QUOTE_GOES_ON = regex.compile(r'(?<=["“”«»]\s+)\p{Ll}')  # "Why?" she asked.
_WITHIN_A_WORD = regex.compile(rf"(?<=[!-~{_FILLER}])[^\s{_MARKUP}]")  # only CJK stops need no space after them
_OPENING_QUOTES = regex.compile(rf'(?r)(?<=\s)["“„«»{_MARKUP}]*$')

# Where a sentence that is too long is cut, the best place first.
_CUTS = (
    regex.compile(r"(?<=[;:,])\s|(?<=[，、；])"),
    regex.compile(r"\s"),
    regex.compile(rf"[^{_MARKUP}{_FILLER}\p{{M}}]"),
    regex.compile(rf"(?<![{_MARKUP}{_FILLER}]).|[^{_MARKUP}{_FILLER}]"),
)

# Both search from the end, past spaces, closing quotes and tags.
_AFTER_THE_STOP = r"""(?:[\s"'”“’»)]|<[^<>]*>)*$"""
_ENDS_A_SENTENCE = regex.compile(rf"(?r)[\p{{Sentence_Terminal}}…]{_AFTER_THE_STOP}")
_LAST_STOP = regex.compile(rf"(?r)(?<![.]|\b(?:\p{{L}}\.\ ?\p{{L}}|etc|usw))[.。।](?={_AFTER_THE_STOP})")

Bounds = tuple[int, int]


@dataclass(frozen=True)
class TextLayout:
    """A text as `gaps[0] + sentences[0] + gaps[1] + ... + gaps[-1]`."""

    sentences: list[str]
    gaps: list[str]
    was_cut: bool  # whether a sentence was too long for the model, and is here in parts

    def join(self, translations: Sequence[str], target_lang: str) -> str:
        """The text again, with a translation in the place of each sentence."""
        first, *others = self.gaps
        inner = [_gap_in(target_lang, gap) for gap in others[:-1]]
        following = inner + others[-1:]
        return first + "".join(sentence + gap for sentence, gap in zip(translations, following, strict=True))


def _gap_in(lang: str, gap: str) -> str:
    """Chinese and Japanese put no space between sentences, and other languages need one."""
    if language_of(lang) in ("zh", "yue", "ja"):
        return "" if gap == " " else gap
    return gap or " "


def lay_out(text: str, lang: str, fits: Callable[[str], bool], *, split: bool = True) -> TextLayout:
    """Find the sentences of a text. Without `split`, a line is one sentence. One that does not fit is cut."""
    placeholders = find_placeholders(text)
    outline = _outline(text, placeholders)

    whole = [stretch.span() for stretch in _STRETCH.finditer(outline)]
    if split:
        whole = [sentence for stretch in whole for sentence in _split(outline, stretch, lang)]
    partners = {one.start: other for pair in tag_pairs(placeholders) for one, other in (pair, pair[::-1])}
    whole = [_with_own_tags(inner, outer, partners) for outer in whole for inner in _trimmed(outline, [outer])]
    parts = [part for sentence in whole for part in _cut_to_fit(text, outline, sentence, fits)]

    edges = [0, *(edge for part in parts for edge in part), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    return TextLayout(sentences=pieces[1::2], gaps=pieces[::2], was_cut=len(parts) > len(whole))


def _outline(text: str, placeholders: Sequence[Span]) -> str:
    """A text of the same length, in which placeholders are blotted out and all that parts the text is a line break."""
    closed = {tag_name(span) for span in placeholders if span.kind == Kind.TAG and is_closing(span)}

    with_breaks = _CONTROL_CHARACTER.sub(_BREAK, text).replace(_MARKUP, _FILLER)
    outline = list(_EMOJI.sub(lambda emoji: _MARKUP * len(emoji[0]), with_breaks))
    for span in placeholders:
        outline[span.start : span.end] = _blot_for(span, closed) * len(span.text)

    # Half a Markdown link would not be known for one, so no sentence ends inside a link.
    for opening, closing in tag_pairs(placeholders):
        if not tag_name(opening):
            outline[opening.end : closing.start] = _STOP.sub(_FILLER, "".join(outline[opening.end : closing.start]))
    return "".join(outline)


def _blot_for(span: Span, closed_tags: set[str]) -> str:
    if span.kind != Kind.TAG:
        return _FILLER
    if _BLOCK_TAG.fullmatch(span.text):
        return _BREAK
    # A tag that is never closed, as in `<file> is missing`, stands for a word of the sentence.
    return _MARKUP if tag_name(span) in closed_tags else _FILLER


def _split(outline: str, stretch: Bounds, lang: str) -> Iterator[Bounds]:
    start, end = stretch
    shown = _HIDDEN_FROM_SPLITTER.sub(" ", outline[start:end]).replace(_FILLER, "X")

    position = start
    for sentence in sentencex.segment(language_of(lang) or "en", shown)[:-1]:
        position += len(sentence)
        if _QUOTE_GOES_ON.match(outline, position):
            continue

        # The quotes and tags that open the next sentence looked like spaces after this one.
        opening = _OPENING_QUOTES.search(outline, start, position)
        boundary = opening.start() if opening else position
        if _WITHIN_A_WORD.match(outline, boundary):
            continue

        yield start, boundary
        start = boundary
    yield start, end


def _trimmed(outline: str, sentences: Sequence[Bounds]) -> list[Bounds]:
    """Without the spaces and the markup at their ends. What holds nothing else is no sentence."""
    contents = [_CONTENT.search(outline, start, end) for start, end in sentences]
    return [content.span() for content in contents if content]


def _with_own_tags(trimmed: Bounds, whole: Bounds, partners: Mapping[int, Span]) -> Bounds:
    """Take back the tags at its ends whose partners are inside: the words in `<b>Save</b> button` may have to move.

    `partners` gives, for the start of a tag, the tag that closes or opens it.
    """
    start, end = trimmed
    inside = [partners[place] for place in range(start, end) if place in partners]
    own = [tag for tag in inside if whole[0] <= tag.start < whole[1]]
    return min([start, *(tag.start for tag in own)]), max([end, *(tag.end for tag in own)])


def _cut_to_fit(text: str, outline: str, sentence: Bounds, fits: Callable[[str], bool]) -> list[Bounds]:
    """Halve a sentence until its parts fit."""
    start, end = sentence
    cut = None if fits(text[start:end]) else _best_cut(outline, start, end)
    if cut is None:
        return [sentence]

    halves = _trimmed(outline, [(start, cut), (cut, end)])
    return [part for half in halves for part in _cut_to_fit(text, outline, half, fits)]


def _best_cut(outline: str, start: int, end: int) -> int | None:
    """The place nearest to the middle, of the best kind that there is. None in a lone placeholder."""
    middle = (start + end) // 2
    for pattern in _CUTS:
        places = [match.start() for match in pattern.finditer(outline, start, end) if start < match.start() < end]
        if places:
            return min(places, key=lambda place: abs(place - middle))
    return None


def without_added_stop(source: str, translation: str) -> str:
    """Models end labels and fragments with a full stop. This keeps one only on a line whose source ends a sentence."""
    sources, lines = source.split("\n"), translation.split("\n")
    if len(sources) != len(lines):
        return translation
    pairs = zip(sources, lines, strict=True)
    return "\n".join(line if _ENDS_A_SENTENCE.search(given) else _LAST_STOP.sub("", line) for given, line in pairs)
