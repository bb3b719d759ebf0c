"""The prefix and the language codes that a user asks for, and the codec that follows from them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.languages import languages_of
from hf_ka.models.codec import Codec
from hf_ka.models.directions import resolve_direction


@dataclass(frozen=True)
class Markers:
    """Each is None where the model's own record, or its family's rule, should decide."""

    prefix: str | None = None
    source_code: str | None = None
    target_code: str | None = None


def codec_for(
    config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, pair: str, markers: Markers | None = None
) -> Codec:
    """The codec with which a model reads and writes one pair, such as en-de, or a set of it, such as en-de/news."""
    source_lang, target_lang = languages_of(pair)
    direction = resolve_direction(config, tokenizer, source_lang, target_lang, **asdict(markers or Markers()))
    return Codec(config, tokenizer, direction)


def codecs_for(
    config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, pairs: Iterable[str], markers: Markers | None = None
) -> dict[str, Codec]:
    """A codec for each of a student's pairs or sets. Two pairs that would look the same to it are refused."""
    codecs = {pair: codec_for(config, tokenizer, pair, markers) for pair in pairs}

    pair_by_look: dict[tuple[str, str, str | None], str] = {}
    for codec in codecs.values():
        pair = codec.direction.pair
        look = (codec.direction.source_lang, codec.direction.prefix, codec.direction.target_code)
        if pair_by_look.get(look, pair) != pair:
            raise HfKaError(f"The student cannot tell {pair} from {pair_by_look[look]}. {_remedy(pair, markers)}")
        pair_by_look[look] = pair
    return codecs


def _remedy(pair: str, markers: Markers | None) -> str:
    if markers and (markers.prefix is not None or markers.target_code):
        return "A prefix or a target_code that you set applies to every pair. Leave it out."
    return f"A pair gets a marker of its own where it is added as new: --new {pair}=DATA, in `hf-ka extend`."
