"""An encoder-decoder: the kind of teacher that gives distributions as well as translations."""

from collections.abc import Sequence

from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.directions import Direction
from hf_ka.models.families import translates_only
from hf_ka.teachers.backends.addressing import Addressed
from hf_ka.teachers.backends.in_memory import ModelTranslator
from hf_ka.teachers.backends.protocol import DistributionModel


class EncoderDecoder(ModelTranslator, Addressed):
    def distributions(self) -> DistributionModel | None:
        return None if translates_only(self.config) else self

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        return self.translate_at_least(direction, texts, 0)

    def translate_at_least(self, direction: Direction, texts: Sequence[str], max_length: int) -> list[str]:
        codec = self.codec(direction)
        longest_source = max(map(len, codec.encode_sources(texts)))
        limit = max(generation_limit(self.model, expected=longest_source), max_length)
        return translate(self.model, codec, texts, max_length=limit).texts
