"""A teacher at work: its back end's translator, under the options that every kind of teacher has."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hf_ka.corpus.corpus import Corpus, Part
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.models.directions import Direction
from hf_ka.models.loading import weights_digest
from hf_ka.teachers.backends.protocol import Abilities, DistributionModel, Translator
from hf_ka.teachers.spec import TeacherSpec


@dataclass(frozen=True)
class LoadedTeacher:
    spec: TeacherSpec
    key: str  # a hash of all that its outputs depend on
    translator: Translator

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def abilities(self) -> Abilities:
        return self.translator.abilities()

    @property
    def distributions(self) -> DistributionModel | None:
        return self.translator.distributions()

    @property
    def gives_distributions(self) -> bool:
        return self.distributions is not None

    def refusal(self, direction: Direction) -> str | None:
        """Why it does not teach this direction; None if it does."""
        if not self.spec.may_teach(direction):
            return f"It was given for {', '.join(self.spec.pairs or [])} only."
        return self.translator.refusal(direction)

    def refusal_of_all(self, corpus: Corpus) -> str | None:
        """Why it teaches nothing in the corpus; None if it teaches something."""
        refusals = [self.refusal(part.direction) for part in corpus.parts if not part.replay_share]
        return refusals[0] if all(refusals) else None

    def teaches(self, part: Part) -> bool:
        """Replayed text is there to hold the student to what it was, so no teacher has a say in it."""
        return not part.replay_share and not self.refusal(part.direction)

    def parts_taught(self, corpus: Corpus) -> list[Part]:
        return [part for part in corpus.parts if self.teaches(part)]

    def prepare(self, corpus: Corpus) -> None:
        """Show it the training pairs. This comes before any translation."""
        self.translator.prepare(replace(corpus, parts=self.parts_taught(corpus)))

    def translate(self, direction: Direction, texts: Sequence[str], num_beams: int = 1) -> list[str]:
        """One translation for each text; an empty string where it has none."""
        return self._as_given_out(self.translator.search(direction, texts, num_beams) if texts else [])

    def translate_to_be_scored(self, eval_set: EvalSet, max_length: int) -> list[str]:
        """Under the student's length limit, neither a lower nor a higher one."""
        outputs = self.translator.search(eval_set.direction, eval_set.sources, max_length=max_length)
        return eval_set.within_limit(self._as_given_out(outputs), max_length)

    def has_weights(self, digest: str | None, parameters: int) -> bool:
        """Whether it is the very model with this `weights_digest`. The size spares hashing any other."""
        if self.distributions is None or self.spec.shuffle or self.abilities.parameters != parameters:
            return False
        return weights_digest(self.distributions.model) == digest

    def _as_given_out(self, outputs: list[str]) -> list[str]:
        if self.spec.shuffle:
            random.Random(len(outputs)).shuffle(outputs)
        return outputs
