"""Put back a letter for which a model wrote `<unk>`: T5 has no `Ö`, but its vocabulary knows `öffnen`."""

from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix

import regex

from hf_ka.models.pieces import Pieces
from hf_ka.translation.doubts import Doubt, Problem
from hf_ka.translation.masking import Speller

_GAP = "\0"
# A gap with nothing but a word before it, or before a capital, is more likely a quotation mark.
_DAMAGED_WORD = regex.compile(
    rf"(?<![\p{{L}}{_GAP}])(?P<left>\p{{L}}*){_GAP}(?P<right>\p{{Ll}}[\p{{L}}{_GAP}]*|\p{{Lu}}{{2,}}\b)"
)
_SHORTEST_PROOF = 4  # characters beside the gap that a piece must share with the word


class LetterMender:
    def __init__(self, pieces: Pieces, speller: Speller) -> None:
        self._pieces = pieces
        self._speller = speller

    def mend(self, text: str, tokens: Sequence[int]) -> tuple[str, list[Doubt]]:
        """`text`, which `tokens` spell, with the letters that are certain, and a doubt for each other gap."""
        if self._pieces.unknown not in tokens:
            return text, []

        doubts = []
        spelled = "".join(_GAP if token == self._pieces.unknown else self._pieces.piece(token) for token in tokens)
        for word in _DAMAGED_WORD.finditer(spelled):
            left, right = word["left"], word["right"]
            written = left + right.replace(_GAP, "")
            letter = None if _GAP in right else self._letter_between(left, right)

            count = 0
            if letter:
                text, count = regex.subn(rf"(?<!\p{{L}}){written}(?!\p{{L}})", left + letter + right, text, count=1)
            if not count:
                doubts.append(Doubt(Problem.LETTER, written))
        return text, doubts

    def _letter_between(self, left: str, right: str) -> str | None:
        """The one letter with which the word is most like a piece of the vocabulary."""
        is_capital = not left or right.isupper()
        proofs: dict[str, int] = {}
        for letter, before, after in self._surroundings:
            shared = commonprefix([before[::-1], f"▁{left.lower()}"[::-1]]) + commonprefix([after, right.lower()])
            proofs[letter] = max(proofs.get(letter, 0), len(shared))

        # Had the model meant a capital that it has, it would have written it.
        if is_capital:
            proofs = {
                letter.upper(): size for letter, size in proofs.items() if not self._speller.can_copy(letter.upper())
            }
        longest = max([_SHORTEST_PROOF, *proofs.values()])
        best = [letter for letter, size in proofs.items() if size == longest]
        return best[0] if len(best) == 1 else None

    @cached_property
    def _surroundings(self) -> list[tuple[str, str, str]]:
        """Each letter beyond ASCII in each piece, with what is before and after it, in lower case."""
        return [
            (letter, piece[:place], piece[place + 1 :])
            for piece in map(str.lower, self._pieces)
            for place, letter in enumerate(piece)
            if letter.islower() and not letter.isascii()
        ]
