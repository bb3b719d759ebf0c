"""One figure for each text, by which a post-editor can read the likeliest failures first."""

from collections.abc import Sequence

from hf_ka.models.decoding import Output
from hf_ka.models.pieces import Pieces
from hf_ka.translation.checks import length_of

# These were chosen on dev and training sets. `benchmarks/doubts.py` measures them.
_HALF_LENGTH = 50  # of a source, in characters, at which shortness halves the confidence
_FULL_RATIO = 1.3  # of the lengths, from which nothing seems to be left out
_RATIO_WEIGHT = 0.6
_DOUBTED = 0.5


def certainty_of(output: Output, pieces: Pieces) -> float:
    """The mean probability of the characters that the model wrote. It is 1 for a model that gives no probabilities."""
    lengths = [len(pieces.piece(token).lstrip("▁Ġ")) for token in output.tokens]
    if not output.probabilities or not any(lengths):
        return 1.0
    return sum(length * chance for length, chance in zip(lengths, output.probabilities, strict=True)) / sum(lengths)


def mean_certainty(parts: Sequence[tuple[str, float]]) -> float:
    """Of several translations, each with its certainty. A longer one counts for more."""
    total = sum(len(text) for text, _ in parts)
    return sum(len(text) * certainty for text, certainty in parts) / total if total else 1.0


def confidence_in(source: str, translation: str, certainty: float, is_doubted: bool) -> float:
    """From 0 to 1. A short text gets less: it gives the model no context, and one wrong word spoils it."""
    length = max(length_of(source), 1)
    context = length / (length + _HALF_LENGTH)
    fullness = min(length_of(translation) / length / _FULL_RATIO, 1.0) ** _RATIO_WEIGHT
    return certainty * context * fullness * (_DOUBTED if is_doubted else 1.0)
