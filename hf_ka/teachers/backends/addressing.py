"""What the encoder-decoder teachers share: finding their own prefix or codes for one of the student's directions."""

from dataclasses import asdict

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError, TeacherError
from hf_ka.models.codec import Codec
from hf_ka.models.directions import Direction, UnknownPair, resolve_direction
from hf_ka.teachers.backends.protocol import Translator
from hf_ka.teachers.spec import TeacherSpec


class Addressed(Translator):
    """A translator that is told the direction as its family requires."""

    spec: TeacherSpec
    config: PreTrainedConfig
    tokenizer: PreTrainedTokenizerBase

    def codec(self, direction: Direction) -> Codec:
        if not direction.source_lang and self.spec.prefix is not None:
            return Codec(self.config, self.tokenizer, Direction("", "", self.spec.prefix))

        self.spec.require_languages(direction)
        try:
            own_direction = resolve_direction(
                self.config,
                self.tokenizer,
                direction.source_lang,
                direction.target_lang,
                **asdict(self.spec.markers),
                check=self.spec.pairs is None,  # a user who names the pairs knows better than the model's files
            )
        except UnknownPair:
            raise
        except HfKaError as error:  # such as a mistyped or ambiguous code, which is no fault of the other teachers
            raise TeacherError(f"The teacher {self.spec.name} cannot be asked for {direction.pair}. {error}") from error
        return Codec(self.config, self.tokenizer, own_direction)

    def refusal(self, direction: Direction) -> str | None:
        if not direction.source_lang:
            return None
        try:
            self.codec(direction)
        except UnknownPair as error:
            return str(error)
        return None
