"""Judge a teacher on a sample, without training."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from hf_ka.errors import HfKaError, TeacherError
from hf_ka.languages import same_language
from hf_ka.metrics import quality_name
from hf_ka.models.decoding import translate
from hf_ka.models.directions import Direction
from hf_ka.terminal import format_table, printable
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.corpus import Corpus
from hf_ka.trainers.diagnosis import diagnose
from hf_ka.trainers.inputs import Inputs, load_student, read_inputs, teacher_list
from hf_ka.trainers.lesson import teacher_lesson
from hf_ka.trainers.probe import probe
from hf_ka.trainers.scoring import EvalSet, length_limit
from hf_ka.trainers.sequences import beats
from hf_ka.trainers.teacher import blamed_on
from hf_ka.trainers.teaching import choose_transfer
from hf_ka.trainers.translators import FileTranslator, Seq2SeqTranslator, Translator

USABLE = ("useful", "weak")


@dataclass(frozen=True)
class Screening:
    """`verdict` is useful (it beats the student on the sample), weak (it does not, but is better on enough tokens or
    sentences), useless, wrong direction, wrong language, shuffled, or failed."""

    teacher: str
    verdict: str
    reason: str
    pairs: list[str] = field(default_factory=list)
    score: float | None = None
    student_score: float | None = None
    transfer: str | None = None
    coverage: float | None = None
    beneficial: float | None = None  # share of the covered tokens; without logits, of the sentences

    @property
    def usable(self) -> bool:
        return self.verdict in USABLE

    @property
    def promise(self) -> tuple[bool, float]:
        return self.usable, (self.score or 0) - (self.student_score or 0)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Screenings(list[Screening]):
    """The most promising first."""

    metric = "bleu"

    def __str__(self) -> str:
        def cell(value: float | None, form: str) -> str:
            return "-" if value is None else format(value, form)

        rows = [["Teacher", self.metric, "Student", "Coverage", "Beneficial", "Transfer", "Verdict"]]
        for s in self:
            numbers = (cell(s.score, ".2f"), cell(s.student_score, ".2f"), cell(s.coverage, ".0%"))
            rows.append([s.teacher, *numbers, cell(s.beneficial, ".0%"), s.transfer or "-", s.verdict])
        return "\n".join([format_table(rows, (1, 2, 3, 4)), "", *(printable(f"{s.teacher}: {s.reason}") for s in self)])

    __repr__ = __str__


def _is_reversed(translator: Translator, direction: Direction) -> bool:
    declared = [getattr(translator.tokenizer, name, None) or "" for name in ("source_lang", "target_lang")]
    return same_language(declared[0], direction.target_lang) and same_language(declared[1], direction.source_lang)


class Screener:
    """Screens teachers against one student, whose own translations of the samples are made once."""

    def __init__(self, student: Any, corpus: Corpus, dev: Mapping[str, EvalSet], args: KATrainingArguments) -> None:
        self._student, self._corpus, self._args = student, corpus, args
        self._sample = corpus.sample(args.screen_size, args.seed)
        self._dev = {pair: _sample(one, args.screen_size, args.seed) for pair, one in dev.items()}
        self._train = {}
        for part in self._sample.parts:
            blocks = list(self._sample.texts(part))
            sources, references = [s for _, ss, _ in blocks for s in ss], [t for _, _, ts in blocks for t in ts]
            self._train[part.codec.direction.pair] = EvalSet(part.codec, sources, references)
        self._own: dict[int, list[str]] = {}

    def _own_outputs(self, one: EvalSet) -> list[str]:
        if id(one) not in self._own:
            limit = length_limit(self._student, {"": one}, self._args.generation_max_length)
            self._own[id(one)] = translate(self._student, one.codec, one.sources, max_length=limit).texts
        return self._own[id(one)]

    def _token_counts(self, translator: Seq2SeqTranslator) -> tuple[float, int, int]:
        lesson = teacher_lesson(translator, self._sample, self._student, self._student.device)
        counts = [(int((p.beneficial & p.covered).sum()), int(p.covered.sum())) for p in probe(lesson, self._student)]
        return lesson.coverage, sum(count[0] for count in counts), sum(count[1] for count in counts)

    def _sentence_counts(self, translator: Translator, pairs: Sequence[str]) -> tuple[int, int]:
        better = []
        for one in (self._train[pair] for pair in pairs):
            theirs = translator.translate(one.codec.direction, one.sources)
            better += beats(theirs, self._own_outputs(one), one.references).tolist()
        return sum(better), len(better)

    def screen(self, translator: Translator) -> Screening:
        name, args = translator.teacher.name, self._args
        denials = {pair: translator.denial(one.codec.direction) for pair, one in self._train.items()}
        if all(denials.values()):
            backwards = any(_is_reversed(translator, one.codec.direction) for one in self._train.values())
            return Screening(
                name, "wrong direction" if backwards else "wrong language", str(next(iter(denials.values())))
            )
        translator.prepare(self._corpus)
        coverage, good, total = None, 0, 0
        if isinstance(translator, Seq2SeqTranslator):
            coverage, good, total = self._token_counts(translator)
        transfer = choose_transfer(args.transfer, translator, coverage)

        scores, flags = {}, {}
        for pair in (pair for pair, denial in denials.items() if not denial):
            # A file holds translations of the training sources only.
            one = (
                self._train[pair] if isinstance(translator, FileTranslator) else self._dev.get(pair, self._train[pair])
            )
            theirs = partial(translator.translate, one.codec.direction)
            outputs = theirs(one.sources)
            scores[pair] = [one.scores(texts, args.metric)["score"] for texts in (outputs, self._own_outputs(one))]
            known = next(self._corpus.texts(next(p for p in self._corpus.parts if p.codec.direction.pair == pair)))[2]
            flags[pair] = diagnose(one.sources, one.references, outputs, known, theirs)
        pairs = [pair for pair, flag in flags.items() if not flag] or list(flags)
        if transfer == "sequence":
            good, total = self._sentence_counts(translator, pairs)
        score, own = (fmean(scores[pair][side] for pair in pairs) for side in (0, 1))
        found = Screening(name, "", "", pairs, score, own, transfer, coverage, good / max(total, 1))
        return _with_verdict(found, flags[pairs[0]], good, total, args)


def _with_verdict(found: Screening, flag: tuple[str, str] | None, good: int, total: int, args: Any) -> Screening:
    unit = "sentences" if found.transfer == "sequence" else "tokens"
    share = f"It is better on {good} of {total} sampled {unit}"
    if flag:
        return replace(found, verdict=flag[0], reason=flag[1])
    ahead = found.promise[1] > 0
    # A student that knows its training pairs by heart beats even a far better teacher on them.
    if not ahead and good < args.min_ratio * (total - good):
        ratio = good / (total - good)
        return replace(found, verdict="useless", reason=f"{share}: a ratio of {ratio:.3f}, below r = {args.min_ratio}.")
    lead = f"{'leads' if ahead else 'trails'} by {abs(found.promise[1]):.2f} {quality_name(args.metric)}"
    return replace(found, verdict="useful" if ahead else "weak", reason=f"{share}, and {lead} on the sample.")


def _sample(one: EvalSet, size: int, seed: int) -> EvalSet:
    rows = np.random.default_rng(seed).permutation(len(one.sources))[:size]
    return EvalSet(one.codec, [one.sources[row] for row in rows], [one.references[row] for row in rows])


def screen_all(student: Any, inputs: Inputs, teachers: Sequence[Any], args: KATrainingArguments) -> list[Screening]:
    """In the teachers' order. One that fails gets that as its verdict."""
    screener, results = Screener(student, inputs.corpus, inputs.dev, args), []
    for teacher in teachers:
        try:
            with blamed_on(teacher), teacher.loaded(student.device) as translator:
                results.append(screener.screen(translator))
        except TeacherError as error:
            results.append(Screening(teacher.name, "failed", str(error)))
    return results


def screen(
    student: Any,
    teachers: Any,
    *,
    args: KATrainingArguments,
    train_dataset: Any,
    eval_dataset: Any = None,
    tokenizer: Any = None,
) -> Screenings:
    """Rank teachers by what they could add, from `args.screen_size` sentences of train and of dev. Writes nothing."""
    if not (teachers := teacher_list(teachers, args)):
        raise HfKaError("There is no teacher to screen. Name at least one.")
    model, tokenizer = load_student(student, tokenizer, args)
    inputs = read_inputs(model, tokenizer, args, train_dataset, eval_dataset, None)
    results = screen_all(model.to(args.device), inputs, teachers, args)
    ranked = Screenings(sorted(results, key=lambda result: result.promise, reverse=True))
    ranked.metric = quality_name(args.metric)
    return ranked
