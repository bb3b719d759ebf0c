"""Which of a model's tokens can write a given text."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile

from hf_ka.models.codec import Codec

_CACHE_SIZE = 100_000


class Pieces:
    """The target vocabulary. All text here is in the tokenizer's own letters, in which a space may be `▁` or `Ġ`."""

    def __init__(self, codec: Codec) -> None:
        tokenizer = codec.tokenizer
        vocabulary = getattr(tokenizer, "target_encoder", None) or tokenizer.get_vocab()
        special = set(tokenizer.all_special_tokens)

        self._codec = codec
        self._ids = {piece: token for piece, token in vocabulary.items() if piece not in special}
        self._pieces = {token: piece for piece, token in self._ids.items()}
        self._sorted = sorted(self._ids)
        self.unknown: int | None = vocabulary.get(tokenizer.unk_token)
        self.spelled = lru_cache(_CACHE_SIZE)(self._spelled)
        self.tokens_for = lru_cache(_CACHE_SIZE)(self._tokens_for)

    def piece(self, token: int) -> str:
        """Empty for a special token."""
        return self._pieces.get(token, "")

    def __iter__(self) -> Iterator[str]:
        return iter(self._sorted)

    def _spelled(self, words: str) -> str:
        """The words as they stand in the middle of a sentence, with the space before them."""
        before, whole = ("".join(map(self.piece, ids)) for ids in self._codec.encode_targets(["a", f"a {words}"]))
        return whole.removeprefix(before)

    def _tokens_for(self, text: str, shortest: int) -> list[int]:
        """The tokens that write the beginning of `text`, or all of it and an ending, as `▁Ventile` does `▁Ventil`.

        Those of fewer than `shortest` letters are left out, if there is a longer one.
        """
        beginnings = [text[:length] for length in range(1, len(text) + 1) if text[:length] in self._ids]
        beginnings = [piece for piece in beginnings if len(piece) >= shortest] or beginnings[-1:]

        later = (self._sorted[place] for place in range(bisect_left(self._sorted, text), len(self._sorted)))
        with_endings = takewhile(lambda piece: piece.startswith(text), later)
        return [self._ids[piece] for piece in dict.fromkeys([*beginnings, *with_endings])]
