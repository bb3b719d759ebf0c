"""Which translations are fit to learn from."""

from collections import Counter
from collections.abc import Sequence

from hf_ka.corpus.corpus import Corpus, Part
from hf_ka.metrics import sentence_chrf
from hf_ka.synthetic.protocol import MadePairs

_LOOP_GRAM = 8  # characters
_LOOP_MARGIN = 0.3  # how much more a translation may repeat itself than its source does
_LENGTH_SLACK = 8  # characters, so that very short sentences are not judged by a ratio


def beats(theirs: Sequence[str], ours: Sequence[str], references: Sequence[str]) -> list[bool]:
    """Sentence by sentence, by chrF: BLEU is too coarse for one sentence."""
    scores = zip(sentence_chrf(theirs, references), sentence_chrf(ours, references), strict=True)
    return [their_score > our_score for their_score, our_score in scores]


def usual_length_ratio(corpus: Corpus, part: Part) -> float:
    """Target characters per source character in the user's own pairs."""
    block = corpus.first_block(part)
    return sum(map(len, block.targets)) / max(sum(map(len, block.sources)), 1)


def flaw(source: str, output: str, usual_ratio: float) -> str | None:
    """Why a translation without a reference should not be learned; None if nothing is seen to be wrong."""
    if not output.strip():
        return "empty"
    if output.casefold().split() == source.casefold().split():
        return "copied"
    if loops(source, output):
        return "looping"

    expected = usual_ratio * len(source)
    if not expected / 2 - _LENGTH_SLACK <= len(output) <= expected * 2 + _LENGTH_SLACK:
        return "wrong length"
    return None


def without_flaws(sources: Sequence[str], outputs: Sequence[str], usual_ratio: float, origin: str) -> MadePairs:
    made = MadePairs([], Counter())
    for source, output in zip(sources, outputs, strict=True):
        reason = flaw(source, output, usual_ratio)
        made.counts[reason or origin] += 1
        if reason is None:
            made.pairs.append((source, output))
    return made


def loops(source: str, output: str) -> bool:
    return _repetition(output) > _repetition(source) + _LOOP_MARGIN


def _repetition(text: str) -> float:
    """The share of the text's n-grams that repeat an earlier one."""
    grams = [text[start : start + _LOOP_GRAM] for start in range(len(text) - _LOOP_GRAM + 1)]
    return 1 - len(set(grams)) / len(grams) if grams else 0.0
