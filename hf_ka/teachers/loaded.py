"""A teacher at work: its back end's translator, under the options that every kind of teacher has."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hf_ka.corpus.corpus import Corpus, Part
from hf_ka.models.directions import Direction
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
        refusals = [self.refusal(part.direction) for part in corpus.parts]
        return refusals[0] if all(refusals) else None

    def parts_taught(self, corpus: Corpus) -> list[Part]:
        return [part for part in corpus.parts if not self.refusal(part.direction)]

    def prepare(self, corpus: Corpus) -> None:
        """Show it the training pairs. This comes before any translation."""
        self.translator.prepare(replace(corpus, parts=self.parts_taught(corpus)))

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        """One translation for each text; an empty string where it has none."""
        outputs = self.translator.translate(direction, texts) if texts else []
        if self.spec.shuffle:
            random.Random(len(outputs)).shuffle(outputs)
        return outputs
