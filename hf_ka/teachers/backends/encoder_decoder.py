"""An encoder-decoder: the kind of teacher that gives distributions as well as translations."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.models.codec import Codec, max_positions
from hf_ka.models.decoding import generation_limit, translate, truncate_sources
from hf_ka.models.directions import Direction
from hf_ka.models.families import translates_only
from hf_ka.models.greedy import banned_tokens
from hf_ka.teachers.backends.addressing import Addressed
from hf_ka.teachers.backends.ctranslate2_engine import convert, decode
from hf_ka.teachers.backends.in_memory import ModelTranslator
from hf_ka.teachers.backends.protocol import DistributionModel
from hf_ka.teachers.spec import TeacherSpec
from hf_ka.terminal import get_logger

if TYPE_CHECKING:
    import ctranslate2

logger = get_logger(__name__)

WORTH_CONVERTING = 256  # sentences at once
_PROBE_SIZE = 8
_PROBE_LIMIT = 16  # tokens


class EncoderDecoder(ModelTranslator, Addressed):
    def __init__(self, spec: TeacherSpec, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(spec, model, tokenizer)
        self._engine_agrees: dict[Direction, bool] = {}

    def distributions(self) -> DistributionModel | None:
        return None if translates_only(self.config) else self

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        return self.translate_at_least(direction, texts, 0)

    def translate_at_least(self, direction: Direction, texts: Sequence[str], max_length: int) -> list[str]:
        codec = self.codec(direction)
        sources = codec.encode_sources(texts)
        limit = max(generation_limit(self.model, expected=max(map(len, sources))), max_length)

        if len(texts) >= WORTH_CONVERTING and self._can_use_engine(codec, texts[:_PROBE_SIZE]):
            return self._by_engine(codec, sources, limit)
        return translate(self.model, codec, texts, max_length=limit).texts

    @cached_property
    def _engine(self) -> "ctranslate2.Translator | None":
        return convert(self.model, self.tokenizer)

    def _can_use_engine(self, codec: Codec, probe: Sequence[str]) -> bool:
        """A conversion can go wrong in silence, so it must first write what torch writes."""
        if self._engine is None:
            return False

        if codec.direction not in self._engine_agrees:
            expected = translate(self.model, codec, probe, max_length=_PROBE_LIMIT).texts
            agrees = self._by_engine(codec, codec.encode_sources(probe), _PROBE_LIMIT) == expected
            self._engine_agrees[codec.direction] = agrees
            if not agrees:
                logger.info("%s translates otherwise in CTranslate2, so torch decodes it.", self.spec.name)
        return self._engine_agrees[codec.direction]

    def _by_engine(self, codec: Codec, sources: list[list[int]], limit: int) -> list[str]:
        settings = self.model.generation_config
        sources, _ = truncate_sources(sources, max_positions(self.config))
        limit = generation_limit(self.model, limit)
        if settings.forced_eos_token_id is not None:
            limit -= 1  # transformers gives the last place to the end token
        return decode(self._engine, codec, sources, limit, banned_tokens(settings))

    def _release_model(self) -> None:
        vars(self).pop("_engine", None)
        super()._release_model()
