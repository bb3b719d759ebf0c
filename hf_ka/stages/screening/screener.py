"""Set a teacher beside the student on samples of train and dev."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import NamedTuple

from transformers import PreTrainedModel

from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.language_check import warn_of_teacher_language
from hf_ka.distillation.objective import Transfer, choose_transfer
from hf_ka.errors import TeacherError
from hf_ka.evaluation.eval_set import EvalSet, length_limit
from hf_ka.history.records import TeacherVerdict
from hf_ka.languages import same_language
from hf_ka.metrics import Quality, quality_name
from hf_ka.models.decoding import translate
from hf_ka.soft_targets.alignment import align_teacher
from hf_ka.soft_targets.outputs import teacher_outputs
from hf_ka.soft_targets.probe import LEAST_GAIN, FittedMixture, fit_mixture, probe
from hf_ka.stages.inputs import Inputs
from hf_ka.stages.screening.diagnosis import Diagnosis, diagnose
from hf_ka.stages.screening.results import Screening
from hf_ka.stages.weighing import dev_sample, log_ratios_on
from hf_ka.synthetic.filters import beats
from hf_ka.teachers.loaded import LoadedTeacher
from hf_ka.teachers.teacher import Teacher, blamed_on


@dataclass(frozen=True)
class ScreeningSettings:
    size: int  # sentences of train and of dev
    seed: int
    transfer: Transfer | None  # None is auto
    min_ratio: float
    mixes: bool  # the run learns from the mixture, so the gate's ratio does not speak for a teacher
    quality: Quality
    max_length: int | None


class _Wins(NamedTuple):
    """On how many of the sampled tokens, or sentences, the teacher is the better."""

    better: int
    total: int
    unit: str


class _PairResult(NamedTuple):
    score: float
    student_score: float
    diagnosis: Diagnosis | None


class Screener:
    """Screens teachers against one student, whose own translations of the samples are made once."""

    def __init__(self, student: PreTrainedModel, inputs: Inputs, settings: ScreeningSettings) -> None:
        self._student = student
        self._inputs = inputs
        self._corpus = inputs.corpus
        self._settings = settings
        self._train_sample = inputs.corpus.sample(settings.size, settings.seed)
        self._train = _as_eval_sets(self._train_sample)
        self._dev = {pair: inputs.joined_dev(pair).sample(settings.size, settings.seed) for pair in self._train}
        self._max_length = length_limit(student, inputs.deciding, settings.max_length)
        self._student_outputs: dict[EvalSet, list[str]] = {}

    def screen_all(self, teachers: Sequence[Teacher]) -> list[Screening]:
        """In the teachers' order. One that fails gets that as its verdict."""
        screenings = []
        for teacher in teachers:
            try:
                with blamed_on(teacher), teacher.loaded(self._student.device) as loaded:
                    screenings.append(self.screen(loaded))
            except TeacherError as error:
                screenings.append(Screening(teacher.name, TeacherVerdict.FAILED, str(error)))
        return screenings

    def screen(self, teacher: LoadedTeacher) -> Screening:
        refusal = teacher.refusal_of_all(self._corpus)
        if refusal:
            verdict = TeacherVerdict.WRONG_DIRECTION if self._is_reversed(teacher) else TeacherVerdict.WRONG_LANGUAGE
            return Screening(teacher.name, verdict, refusal)
        teacher.prepare(self._corpus)

        coverage = None
        wins = _Wins(0, 0, "tokens")
        if teacher.gives_distributions:
            coverage, wins = self._token_wins(teacher)
        transfer = choose_transfer(self._settings.transfer, teacher.name, coverage)

        offered = [pair for pair, sample in self._train.items() if not teacher.refusal(sample.direction)]
        results = {pair: self._try_pair(teacher, pair) for pair in offered}
        pairs = [pair for pair in offered if results[pair].diagnosis is None] or offered
        if transfer == Transfer.SEQUENCE:
            wins = self._sentence_wins(teacher, pairs)

        score = fmean(results[pair].score for pair in pairs)
        student_score = fmean(results[pair].student_score for pair in pairs)
        sample = None if transfer == Transfer.SEQUENCE else dev_sample(self._inputs, pairs)
        log_ratios = None if sample is None else log_ratios_on(sample, teacher, self._student)
        mixture = None if log_ratios is None else fit_mixture([log_ratios])

        verdict, reason = results[pairs[0]].diagnosis or self._verdict(score - student_score, wins, mixture)
        return Screening(
            teacher.name,
            verdict,
            reason,
            pairs,
            score,
            student_score,
            transfer.value,
            coverage,
            beneficial=wins.better / max(wins.total, 1),
            weight=mixture.teachers[0] if mixture else None,
            mixture_gain=mixture.gain if mixture else None,
            log_ratios=log_ratios,
        )

    def _is_reversed(self, teacher: LoadedTeacher) -> bool:
        source_lang, target_lang = teacher.abilities.declared_languages
        directions = [part.direction for part in self._corpus.parts]
        return any(
            same_language(source_lang, direction.target_lang) and same_language(target_lang, direction.source_lang)
            for direction in directions
        )

    def _own_translations(self, sample: EvalSet) -> list[str]:
        if sample not in self._student_outputs:
            found = translate(self._student, sample.codec, sample.sources, max_length=self._max_length)
            self._student_outputs[sample] = found.texts
        return self._student_outputs[sample]

    def _token_wins(self, teacher: LoadedTeacher) -> tuple[float, _Wins]:
        """The teacher's coverage of the train sample, and its wins there."""
        alignment = align_teacher(teacher, self._train_sample, self._student)
        better = 0
        total = 0
        for batch in probe(teacher_outputs(teacher, alignment, self._student.device), self._student):
            better += int((batch.beneficial & batch.covered).sum())
            total += int(batch.covered.sum())
        return alignment.coverage, _Wins(better, total, "tokens")

    def _sentence_wins(self, teacher: LoadedTeacher, pairs: Sequence[str]) -> _Wins:
        better = []
        for pair in pairs:
            sample = self._train[pair]
            theirs = teacher.translate_to_be_scored(sample, self._max_length)
            better += beats(theirs, self._own_translations(sample), sample.references)
        return _Wins(better.count(True), len(better), "sentences")

    def _try_pair(self, teacher: LoadedTeacher, pair: str) -> _PairResult:
        sample = self._dev[pair] if teacher.abilities.translates_any_text else self._train[pair]
        translate_as_teacher = partial(teacher.translate, sample.direction)
        outputs = teacher.translate_to_be_scored(sample, self._max_length)
        warn_of_teacher_language(teacher.name, outputs, sample.direction.target_lang)

        part = next(part for part in self._corpus.parts if part.pair == pair)
        target_text = self._corpus.first_block(part).targets
        return _PairResult(
            score=sample.scores(outputs, self._settings.quality)["score"],
            student_score=sample.scores(self._own_translations(sample), self._settings.quality)["score"],
            diagnosis=diagnose(sample.sources, sample.references, outputs, target_text, translate_as_teacher),
        )

    def _verdict(self, lead: float, wins: _Wins, mixture: FittedMixture | None) -> Diagnosis:
        share = f"It is better on {wins.better} of {wins.total} sampled {wins.unit}"
        gap = f"{abs(lead):.2f} {quality_name(self._settings.quality)}"
        # The lead comes first: a student that knows its training pairs by heart beats even a far better teacher there.
        if lead > 0:
            return Diagnosis(TeacherVerdict.USEFUL, f"{share}, and leads by {gap} on the sample.")

        trails = f"{share}, and trails by {gap} on the sample."
        if mixture is not None and mixture.gain >= LEAST_GAIN:
            fall = 1 - math.exp(-mixture.gain)
            return Diagnosis(TeacherVerdict.WEAK, f"{trails} Mixed in, it lowers dev perplexity by {fall:.0%}.")
        if mixture is not None and self._settings.mixes:
            return Diagnosis(TeacherVerdict.USELESS, f"{trails} Mixed with the student, it gains nothing on dev.")

        worse = wins.total - wins.better
        min_ratio = self._settings.min_ratio
        if wins.better < min_ratio * worse:
            return Diagnosis(
                TeacherVerdict.USELESS, f"{share}: a ratio of {wins.better / worse:.3f}, below r = {min_ratio}."
            )
        return Diagnosis(TeacherVerdict.WEAK, trails)


def _as_eval_sets(corpus: Corpus) -> dict[str, EvalSet]:
    """A set for each language pair."""
    sets: dict[str, EvalSet] = {}
    for part in corpus.parts:
        eval_set = sets.setdefault(part.pair, EvalSet(part.codec, [], []))
        for block in corpus.texts(part):
            eval_set.sources.extend(block.sources)
            eval_set.references.extend(block.targets)
    return sets
