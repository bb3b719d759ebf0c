"""All that is found out about a teacher before any training, by setting it beside the student on samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.language_check import warn_of_teacher_language
from hf_ka.errors import TeacherError
from hf_ka.evaluation.eval_set import EvalSet, length_limit
from hf_ka.history.records import ScreeningRecord, TeacherVerdict
from hf_ka.languages import same_language
from hf_ka.losses.weights import Weights
from hf_ka.metrics import quality_name
from hf_ka.models.decoding import translate
from hf_ka.models.memory import input_device
from hf_ka.pairs.taught import Transfer, beats, choose_transfer
from hf_ka.reporting.token_view import TokenView
from hf_ka.run.inputs import Inputs
from hf_ka.run.run import Run
from hf_ka.soft_targets.alignment import align_teacher
from hf_ka.soft_targets.outputs import teacher_outputs
from hf_ka.soft_targets.probe import LEAST_GAIN, FittedMixture, fit_mixture, gold_log_ratios, probe
from hf_ka.soft_targets.token_view import token_view
from hf_ka.steps.diagnosis import Diagnosis, diagnose
from hf_ka.teachers.backends.protocol import Abilities
from hf_ka.teachers.loaded import LoadedTeacher
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import format_table, get_logger, printable
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.methods import AUTO

logger = get_logger(__name__)
_SENTENCES_VIEWED = 2
_TRY_ANOTHER = "Try a stronger teacher."


@dataclass(frozen=True)
class Screening:
    teacher: str
    verdict: TeacherVerdict
    reason: str
    pairs: list[str] = field(default_factory=list)  # that it can teach
    score: float | None = None  # Q on the dev sample
    student_score: float | None = None
    transfer: str | None = None
    coverage: float | None = None
    beneficial: float | None = None  # share of the covered tokens; without logits, of the sentences
    weight: float | None = None  # its share of the mixture with the student that best predicts dev
    mixture_gain: float | None = None  # over the student alone, in nats a token
    log_ratios: np.ndarray | None = field(default=None, repr=False, compare=False)  # to which that was fitted

    @property
    def usable(self) -> bool:
        return self.verdict in (TeacherVerdict.USEFUL, TeacherVerdict.WEAK)

    @property
    def promise(self) -> tuple[bool, float]:
        """Orders teachers: the usable ones first, and then by their lead."""
        return self.usable, (self.score or 0) - (self.student_score or 0)

    def to_dict(self) -> ScreeningRecord:
        return ScreeningRecord(
            teacher=self.teacher,
            verdict=self.verdict.value,
            reason=self.reason,
            pairs=list(self.pairs),
            score=self.score,
            student_score=self.student_score,
            transfer=self.transfer,
            coverage=self.coverage,
            beneficial=self.beneficial,
            weight=self.weight,
            mixture_gain=self.mixture_gain,
        )


class Screenings(list[Screening]):
    """The most promising first. It prints as a table."""

    metric = "bleu"

    def __str__(self) -> str:
        rows = [["Teacher", self.metric, "Student", "Coverage", "Beneficial", "Weight", "Transfer", "Verdict"]]
        for one in self:
            scores = [_cell(one.score, ".2f"), _cell(one.student_score, ".2f")]
            shares = [_cell(one.coverage, ".0%"), _cell(one.beneficial, ".0%"), _cell(one.weight, ".2f")]
            rows.append([one.teacher, *scores, *shares, one.transfer or "-", one.verdict])

        reasons = [printable(f"{one.teacher}: {one.reason}") for one in self]
        return "\n".join([format_table(rows, right=(1, 2, 3, 4, 5)), "", *reasons])

    __repr__ = __str__


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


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

    def __init__(self, student: PreTrainedModel, inputs: Inputs, args: KATrainingArguments) -> None:
        self._student = student
        self._inputs = inputs
        self._corpus = inputs.corpus
        self._args = args
        self._quality = args.quality()
        self._train_sample = inputs.corpus.sample(args.screen_size, args.seed)
        self._train = _as_eval_sets(self._train_sample)
        self._dev = {pair: inputs.joined_dev(pair).sample(args.screen_size, args.seed) for pair in self._train}
        self._max_length = length_limit(student, inputs.deciding, args.generation_max_length)
        self._student_outputs: dict[EvalSet, list[str]] = {}

    def screen_all(self, teachers: Sequence[Teacher]) -> list[Screening]:
        """In the teachers' order. One that fails gets that as its verdict."""
        screenings = []
        for teacher in teachers:
            try:
                with blamed_on(teacher), teacher.loaded(input_device(self._student)) as loaded:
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
        transfer = choose_transfer(self._args.transfer, teacher.name, coverage)

        offered = [pair for pair, sample in self._train.items() if not teacher.refusal(sample.direction)]
        results = {pair: self._try_pair(teacher, pair) for pair in offered}
        pairs = [pair for pair in offered if results[pair].diagnosis is None] or offered
        if transfer == Transfer.SEQUENCE:
            wins = self._sentence_wins(teacher, pairs)

        score = fmean(results[pair].score for pair in pairs)
        student_score = fmean(results[pair].student_score for pair in pairs)
        sample = None if transfer == Transfer.SEQUENCE else self._inputs.dev_sample(pairs)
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
        for batch in probe(teacher_outputs(teacher, alignment, input_device(self._student)), self._student):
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
            score=sample.scores(outputs, self._quality)["score"],
            student_score=sample.scores(self._own_translations(sample), self._quality)["score"],
            diagnosis=diagnose(sample.sources, sample.references, outputs, target_text, translate_as_teacher),
        )

    def _verdict(self, lead: float, wins: _Wins, mixture: FittedMixture | None) -> Diagnosis:
        share = f"It is better on {wins.better} of {wins.total} sampled {wins.unit}"
        gap = f"{abs(lead):.2f} {quality_name(self._quality)}"
        # The lead comes first: a student that knows its training pairs by heart beats even a far better teacher there.
        if lead > 0:
            return Diagnosis(TeacherVerdict.USEFUL, f"{share}, and leads by {gap} on the sample.")

        trails = f"{share}, and trails by {gap} on the sample."
        if mixture is not None and mixture.gain >= LEAST_GAIN:
            fall = 1 - math.exp(-mixture.gain)
            return Diagnosis(TeacherVerdict.WEAK, f"{trails} Mixed in, it lowers dev perplexity by {fall:.0%}.")
        if mixture is not None and self._args.method == AUTO:  # which learns from the mixture, not through the gate
            return Diagnosis(
                TeacherVerdict.USELESS, f"It trails your model by {gap}, and adds nothing in a mixture. {_TRY_ANOTHER}"
            )

        worse = wins.total - wins.better
        min_ratio = self._args.min_ratio
        if wins.better < min_ratio * worse:
            rarely = f"It beats your model on only {wins.better / wins.total:.0%} of {wins.unit}. {_TRY_ANOTHER}"
            return Diagnosis(TeacherVerdict.USELESS, rarely)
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


def log_ratios_on(sample: Corpus, teacher: LoadedTeacher, student: PreTrainedModel) -> np.ndarray:
    """What `fit_mixture` needs of a teacher that gives distributions."""
    alignment = align_teacher(teacher, sample, student)
    return gold_log_ratios(teacher_outputs(teacher, alignment, input_device(student)), student)


@dataclass(frozen=True)
class Findings:
    screening: Screening
    abilities: Abilities
    views: list[TokenView]
    leads: list[str]  # the pairs in which it beats the student on the whole dev set, where that was asked
    relative_size: float  # its parameters over the student's


def examine(run: Run, teacher: Teacher) -> Findings:
    """For a teacher whose stage is next."""
    student = run.view_best()
    findings = ranks.on_first(lambda: _examine(run, teacher, student))
    if not findings.abilities.translates_any_text and (run.inputs.unlabelled or run.args.splices):
        logger.warning("%s is a file, and cannot translate unlabelled text.", teacher.name)
    return findings


def _examine(run: Run, teacher: Teacher, student: PreTrainedModel) -> Findings:
    args = run.args
    with blamed_on(teacher), teacher.loaded(input_device(student)) as loaded:
        abilities = loaded.abilities
        if args.guard and loaded.has_weights(run.history.best.weights, student.num_parameters()):
            reason = "It has the current student's own weights, and so nothing to teach it."
            return Findings(Screening(teacher.name, TeacherVerdict.ITSELF, reason), abilities, [], [], 1.0)
        screening = Screener(student, run.inputs, args).screen(loaded)

        views = []
        if loaded.gives_distributions and screening.pairs:
            views = _token_views(run, loaded, student, screening.pairs[0])

        translates_new_text = run.inputs.unlabelled is not None or args.splices > 0
        needs_leads = args.method == AUTO or (args.guard and translates_new_text)
        leads = []
        if needs_leads and screening.usable and abilities.translates_any_text:
            leads = [pair for pair in screening.pairs if _leads_on_dev(run, loaded, student, pair)]
    return Findings(screening, abilities, views, leads, abilities.parameters / student.num_parameters())


def _token_views(run: Run, teacher: LoadedTeacher, student: PreTrainedModel, pair: str) -> list[TokenView]:
    dev = next(iter(run.inputs.dev_of(pair).values()))
    gate = Weights(alpha=run.args.alpha, k_b=run.args.k_b)
    sentences = zip(dev.sources[:_SENTENCES_VIEWED], dev.references, strict=False)
    return [token_view(student, dev.codec, teacher, source, target, gate) for source, target in sentences]


def _leads_on_dev(run: Run, teacher: LoadedTeacher, student: PreTrainedModel, pair: str) -> bool:
    """Without references nothing can gate a translation, so to be imitated it must win on the whole dev set."""
    stored, scorer = run.history.current, run.scorer
    lead = 0.0
    for name, dev in run.inputs.dev_of(pair).items():
        if stored.dev is not None and stored.scored_on == run.scored_on and scorer.num_beams == 1:
            own_score = stored.dev.pairs[name].score
        else:  # a teacher's translations are greedy, and so must the student's be
            own_outputs = translate(student, dev.codec, dev.sources, max_length=scorer.max_length).texts
            own_score = dev.scores(own_outputs, scorer.quality)["score"]
        lead += dev.scores(teacher.translate_to_be_scored(dev, scorer.max_length), scorer.quality)["score"] - own_score

    logger.info("%s %s the student on the dev set of %s.", teacher.name, "leads" if lead > 0 else "trails", pair)
    return lead > 0
