"""Spell a piece with other pieces: Algorithm 1 of the paper, and forward maximum matching."""

from collections.abc import Container, Iterable

from hf_ka.errors import HfKaError


def min_cost(text: str, vocabulary: Container[str], *, split: bool = False) -> list[str]:
    """The fewest pieces that spell `text`; with `split`, at least two.

    A character that no piece covers stands for itself, and as few as possible do.
    """
    size = len(text)
    cost = [0] * (size + 1)
    start_of = [0] * (size + 1)
    for end in range(1, size + 1):
        best, best_start = cost[end - 1] + size + 1, end - 1
        for start in range(int(split and end == size), end):
            if cost[start] + 1 < best and text[start:end] in vocabulary:
                best, best_start = cost[start] + 1, start
        cost[end], start_of[end] = best, best_start
    spelling = []
    while size:
        spelling.append(text[start_of[size] : size])
        size = start_of[size]
    return spelling[::-1]


def forward(text: str, vocabulary: Container[str]) -> list[str]:
    """The longest piece that fits, again and again from the left."""
    spelling = []
    while text:
        end = next((end for end in range(len(text), 1, -1) if text[:end] in vocabulary), 1)
        spelling.append(text[:end])
        text = text[end:]
    return spelling


def respell(pieces: Iterable[str], vocabulary: Container[str], method: str = "min_cost") -> list[str]:
    """Rebuild segmented text for another vocabulary: kept pieces stay, and each evicted one is spelled with kept ones.

    `vocabulary` is a set of pieces or `tokenizer.get_vocab()`. `method` is "min_cost" or "forward". A character that
    the vocabulary lacks comes back as a piece of its own, which `convert_tokens_to_ids` makes <unk>.
    """
    if method not in ("min_cost", "forward"):
        raise HfKaError(f"There is no respelling method {method!r}. Choose min_cost or forward.")
    if isinstance(pieces, str):
        raise HfKaError("respell takes a list of pieces, not a string. Pass tokenizer.tokenize(text) or line.split().")
    spell = min_cost if method == "min_cost" else forward
    return [part for piece in pieces for part in ([piece] if piece in vocabulary else spell(piece, vocabulary))]
