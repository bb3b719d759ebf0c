"""Ask a model for the reverse of a direction."""

import tempfile
from pathlib import Path

from transformers import PreTrainedTokenizerBase

from hf_ka.models.codec import Codec
from hf_ka.models.directions import Direction, declared_directions, is_marian, resolve_direction
from hf_ka.models.known_pairs import same_pair


def reversed_codec(codec: Codec) -> Codec:
    """For the model as it is. `HfKaError` if it has no tag for that."""
    return _codec_back(codec, codec.tokenizer)


def knows_reverse(codec: Codec) -> bool:
    """Whether the model's own files say that it translates the other way too."""
    direction = codec.direction
    if direction.source_code:  # a model with language codes has each on both sides
        return True
    backwards = Direction(direction.target_lang, direction.source_lang)
    return any(same_pair(backwards, known) for known in declared_directions(codec.config, codec.tokenizer))


def can_be_turned(tokenizer: PreTrainedTokenizerBase) -> bool:
    """A Marian with a vocabulary for each side has no rows for its target's pieces in the encoder."""
    return not getattr(tokenizer, "separate_vocabs", False)


def turned_codec(codec: Codec) -> Codec:
    """For a copy of the model that is to be trained on the reverse direction."""
    if not is_marian(codec.tokenizer):
        return reversed_codec(codec)

    # Marian has a segmenter for each side, and the two change places.
    with tempfile.TemporaryDirectory() as folder:
        codec.tokenizer.save_pretrained(folder)
        tokenizer = type(codec.tokenizer)(
            source_spm=str(Path(folder, "target.spm")),
            target_spm=str(Path(folder, "source.spm")),
            vocab=str(Path(folder, "vocab.json")),
            source_lang=codec.direction.target_lang,
            target_lang=codec.direction.source_lang,
        )
    return _codec_back(codec, tokenizer)


def _codec_back(codec: Codec, tokenizer: PreTrainedTokenizerBase) -> Codec:
    forward = codec.direction
    backwards = resolve_direction(
        codec.config,
        tokenizer,
        forward.target_lang,
        forward.source_lang,
        source_code=forward.target_code,
        target_code=forward.source_code,
    )
    return Codec(codec.config, tokenizer, backwards)
