"""An encoder-decoder: the kind of teacher that gives distributions as well as translations."""

from collections.abc import Sequence
from dataclasses import asdict

from hf_ka.models.codec import Codec
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.directions import Direction, UnknownPair, resolve_direction
from hf_ka.teachers.backends.in_memory import ModelTranslator
from hf_ka.teachers.backends.protocol import DistributionModel


class EncoderDecoder(ModelTranslator):
    def distributions(self) -> DistributionModel:
        return self

    def codec(self, direction: Direction) -> Codec:
        config = self.model.config
        if not direction.source_lang and self.spec.prefix is not None:
            return Codec(config, self.tokenizer, Direction("", "", self.spec.prefix))

        self.spec.require_languages(direction)
        own_direction = resolve_direction(
            config,
            self.tokenizer,
            direction.source_lang,
            direction.target_lang,
            **asdict(self.spec.markers),
            check=self.spec.pairs is None,  # a user who names the pairs knows better than the model's files
        )
        return Codec(config, self.tokenizer, own_direction)

    def refusal(self, direction: Direction) -> str | None:
        if not direction.source_lang:
            return None
        try:
            self.codec(direction)
        except UnknownPair as error:
            return str(error)
        return None

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        codec = self.codec(direction)
        longest_source = max(map(len, codec.encode_sources(texts)))
        limit = generation_limit(self.model, expected=longest_source)
        return translate(self.model, codec, texts, max_length=limit).texts
