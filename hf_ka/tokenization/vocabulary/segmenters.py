"""The interface of a segmenter, the part of a tokenizer that cuts text into pieces."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

SPACE = "▁"  # SentencePiece's mark for a space

Merge = tuple[str, str]  # the two parents that BPE joins into a longer piece


@dataclass(frozen=True)
class Pieces:
    """What a segmenter can emit. A score is a log-probability in Unigram, and minus the rank in BPE."""

    scores: dict[str, float] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)

    def __or__(self, other: "Pieces") -> "Pieces":
        """The union. Our scores stand and our merges go first, so text without the other's pieces is cut as before."""
        added = {piece: score for piece, score in other.scores.items() if piece not in self.scores}
        return Pieces(self.scores | added, self.merges + other.merges)

    def only(self, kept: Container[str]) -> "Pieces":
        """The pieces that are in `kept`, and the merges that need no others."""
        scores = {piece: score for piece, score in self.scores.items() if piece in kept}
        merges = [
            (left, right)
            for left, right in self.merges
            if left in scores and right in scores and left + right in scores
        ]
        return Pieces(scores, merges)


class Segmenter(ABC):
    """A Unigram or BPE model with its normalisation, whichever library runs it."""

    is_bpe: bool
    names: list[str]  # the piece of each id that `encode` returns; these ids need not be the model's
    reserved: set[str]  # control symbols and byte fallbacks
    pieces: Pieces  # all but the reserved ones
    charsmap: bytes  # SentencePiece's compiled rules of normalisation; empty if there are none

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text as indices into `names`, without special tokens."""

    @abstractmethod
    def words(self, text: str) -> list[str]:
        """Normalised text in the pieces' own alphabet, cut wherever no piece may cross."""

    @abstractmethod
    def split(self, word: str) -> list[str]:
        """The pieces of one of those words."""

    @abstractmethod
    def with_pieces(self, pieces: Pieces) -> "Segmenter":
        """A segmenter with the same normalisation and other pieces."""

    @abstractmethod
    def with_charsmap(self, charsmap: bytes) -> "Segmenter":
        """A segmenter with the same pieces, and these rules in the place of those that it has."""
