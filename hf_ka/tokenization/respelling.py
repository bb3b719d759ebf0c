"""Spell a piece with other pieces: Algorithm 1 of the paper, and forward maximum matching."""

from collections.abc import Container, Iterable

from hf_ka.errors import HfKaError


def respell(pieces: Iterable[str], vocabulary: Container[str], method: str = "min_cost") -> list[str]:
    """Rebuild segmented text for another vocabulary: kept pieces stay, and each evicted one is spelled with kept ones.

    Args:
        pieces: A text as the old tokenizer cut it, such as `tokenizer.tokenize(text)`.
        vocabulary: The pieces that there are now, as a set or as `tokenizer.get_vocab()`.
        method: "min_cost" spells with the fewest pieces. "forward" takes the longest piece that fits, from the left.

    Returns:
        The same text as pieces of `vocabulary`. A character that the vocabulary lacks comes back as a piece of its
        own, which `convert_tokens_to_ids` makes <unk>.

    Raises:
        HfKaError: If there is no such method, or if `pieces` is one string.

    Example:
        >>> vocabulary = {"▁the", "▁s", "▁st", "o", "n", "e", "tone"}
        >>> respell(["▁the", "▁stone"], vocabulary)
        ['▁the', '▁s', 'tone']
        >>> respell(["▁the", "▁stone"], vocabulary, "forward")
        ['▁the', '▁st', 'o', 'n', 'e']
    """
    if method not in ("min_cost", "forward"):
        raise HfKaError(f"There is no respelling method {method!r}. Choose min_cost or forward.")
    if isinstance(pieces, str):
        raise HfKaError("respell takes a list of pieces, not a string. Pass tokenizer.tokenize(text) or line.split().")

    spell = min_cost if method == "min_cost" else forward
    respelled = []
    for piece in pieces:
        if piece in vocabulary:
            respelled.append(piece)
        else:
            respelled.extend(spell(piece, vocabulary))
    return respelled


def min_cost(text: str, vocabulary: Container[str], *, split: bool = False) -> list[str]:
    """The fewest pieces that spell `text`; with `split`, at least two.

    A character that no piece covers stands for itself, and as few characters as possible do.
    """
    size = len(text)
    uncovered_cost = size + 1  # more than any spelling that has pieces only

    # The best spelling of text[:end] costs cost[end], and its last piece starts at last_start[end].
    cost = [0] * (size + 1)
    last_start = [0] * (size + 1)
    for end in range(1, size + 1):
        best_cost = cost[end - 1] + uncovered_cost
        best_start = end - 1
        earliest_start = 1 if split and end == size else 0
        for start in range(earliest_start, end):
            if cost[start] + 1 < best_cost and text[start:end] in vocabulary:
                best_cost = cost[start] + 1
                best_start = start
        cost[end] = best_cost
        last_start[end] = best_start

    spelling = []
    end = size
    while end > 0:
        spelling.append(text[last_start[end] : end])
        end = last_start[end]
    return spelling[::-1]


def forward(text: str, vocabulary: Container[str]) -> list[str]:
    """The longest piece that fits, again and again from the left."""
    spelling = []
    while text:
        end = len(text)
        while end > 1 and text[:end] not in vocabulary:
            end -= 1
        spelling.append(text[:end])
        text = text[end:]
    return spelling
