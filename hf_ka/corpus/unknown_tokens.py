"""Warn when the student would read or learn to write much `<unk>`."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from hf_ka.corpus.corpus import Corpus, Part, blocks_of
from hf_ka.corpus.ragged import Ragged
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

# Of a side's tokens. A run of unknown characters is one token, so far more of the text is lost.
_WARNING_SHARE = 0.02
_SAMPLE_ROWS = 500
_CHARACTERS_SHOWN = 15

Encode = Callable[[Sequence[str]], list[list[int]]]


def warn_of_unknown_tokens(corpus: Corpus, *, after_surgery: bool = False) -> None:
    """A warning for each side of each part that has much `<unk>`, with the commonest characters and the remedy."""
    sample = corpus.sample(_SAMPLE_ROWS, seed=0)
    for part, sampled_part in zip(corpus.parts, sample.parts, strict=True):
        block = sample.first_block(sampled_part)
        tokenizer = part.codec.tokenizer
        source_unknown = tokenizer.unk_token_id
        # Some Marian models have another vocabulary for targets.
        target_unknown = getattr(tokenizer, "target_encoder", {}).get(tokenizer.unk_token, source_unknown)

        for side, rows, unknown, texts, encode in (
            ("source", corpus.sources, source_unknown, block.sources, part.codec.encode_sources),
            ("target", corpus.labels, target_unknown, block.targets, part.codec.encode_targets),
        ):
            share = _share_of(unknown, rows, part, overhead=len(encode([""])[0]))
            if share >= _WARNING_SHARE:
                characters = _unknown_characters("".join(texts), encode, unknown)
                logger.warning(_warning(part, side, share, characters) + _remedy(part, after_surgery))


def _share_of(token: int, rows: Ragged, part: Part, overhead: int) -> float:
    """`overhead` is how many tokens of each row are not its text: the prefix, the language code and the end."""
    found = sum(int(np.count_nonzero(rows.flat(np.asarray(block)) == token)) for block in blocks_of(part.rows))
    total = int(rows.lengths[part.rows.start : part.rows.stop].sum()) - overhead * len(part.rows)
    return found / max(total, found, 1)


def _unknown_characters(text: str, encode: Encode, unknown: int) -> list[str]:
    """The commonest first."""
    characters = [character for character, _ in Counter(text).most_common() if character.isprintable()]
    lacking = [one for one, ids in zip(characters, encode(characters), strict=True) if unknown in ids]

    more = [f"and {len(lacking) - _CHARACTERS_SHOWN} more"] if len(lacking) > _CHARACTERS_SHOWN else []
    return lacking[:_CHARACTERS_SHOWN] + more


def _warning(part: Part, side: str, share: float, characters: list[str]) -> str:
    # Rows that a script tokenised may have no known languages, and their characters are gone.
    where = f" of {part.pair}" if part.direction.source_lang else ""
    lacking = f" (it lacks {' '.join(characters)})" if characters else ""
    return f"{share:.0%} of the {side} tokens{where} are <unk> to the model{lacking}, so it cannot learn that text. "


def _remedy(part: Part, after_surgery: bool) -> str:
    pair = part.pair if part.direction.source_lang else "PAIR"
    add_characters = f"`hf-ka evs --model MODEL --characters {pair}=DATA --output-dir OUT` adds the characters"
    if after_surgery:  # a new language lacks characters only under the unadapted strategy
        return f"Before extending the model, {add_characters}."

    return (
        f"If the model has the language, {add_characters}. If the language is new, "
        f"`hf-ka evs --model MODEL --new {pair}=DATA --output-dir OUT` adds pieces for it, "
        "and `hf-ka extend` also trains them."
    )
