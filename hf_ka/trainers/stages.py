"""The stages of an accumulation: examine a teacher, choose how to learn from it, train, judge and compare."""

import copy
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_ka import ranks
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.history.stage import Stage
from hf_ka.losses.weights import Weights
from hf_ka.reporting.token_view import TokenView
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.candidate import Candidate, train_candidate, workspace
from hf_ka.trainers.corpus import marks_of
from hf_ka.trainers.guard import Guard, pair_scores
from hf_ka.trainers.loop import Loop
from hf_ka.trainers.methods import AUTO
from hf_ka.trainers.recipes import Standing, recipes_for, winner
from hf_ka.trainers.screening import Screener, Screening
from hf_ka.trainers.teacher import Teacher, blamed_on
from hf_ka.trainers.teaching import Extras, method_of, reads_earlier_models
from hf_ka.trainers.token_view import token_view
from hf_ka.trainers.translators import FileTranslator, Seq2SeqTranslator, Translator

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    screening: Screening
    views: list[TokenView]
    leads: list[str]  # the pairs in which it beats the student on the whole dev set, where that matters
    size: float  # its parameters over the student's


@dataclass
class Stages(Loop):
    teachers: Sequence[Teacher] = field(default_factory=list)  # all that the run was given
    unlabelled: Any = None
    lora: Any = None

    def adapt(self) -> None:
        stage, started = Stage(self.run.next_index(), "adapt", "kept"), time.monotonic()
        guard = self._guard(self.inputs.corpus.pairs)
        candidate = self._train(stage, self._without_teacher(), guard, workspace(self.run))
        self._judge(stage, candidate, guard, started)
        stage.settings = {"method": "finetune", **candidate.facts}
        self.record(stage, candidate.model, candidate.dev)

    def learn_from(self, teacher: Teacher) -> None:
        stage = Stage(self.run.next_index(), "teacher", "kept")
        try:
            stage.teacher = teacher.describe()
            found = ranks.on_first(lambda: self._examine(teacher, self.best_student()))
            screening, stage.screening = found.screening, found.screening.to_dict()
            if not screening.pairs or (self.args.guard and not screening.usable):
                stage.status, stage.reason = "skipped", f"{screening.verdict.capitalize()}. {screening.reason}"
                return self.record(stage, views=found.views)
            if len(screening.pairs) < len(self.inputs.corpus.pairs):
                teacher = copy.copy(teacher)
                teacher.pairs = screening.pairs
            self._teach(stage, teacher, found)
        except TeacherError as error:
            self.record(Stage(stage.index, "teacher", "failed", str(error), stage.teacher))

    def _examine(self, teacher: Teacher, student: Any) -> Findings:
        views: list[TokenView] = []
        with blamed_on(teacher), teacher.loaded(student.device) as translator:
            screening = Screener(student, self.inputs.corpus, self.inputs.dev, self.args).screen(translator)
            if isinstance(translator, Seq2SeqTranslator) and screening.pairs:
                one, weights = self.inputs.dev[screening.pairs[0]], Weights(alpha=self.args.alpha, k_b=self.args.k_b)
                for source, target in list(zip(one.sources, one.references, strict=True))[:2]:
                    with suppress(HfKaError):  # a sentence too long for the student
                        views.append(token_view(student, one.codec, translator, source, target, weights))
            size = sum(p.numel() for p in translator.model.parameters()) if translator.model else 0
            return Findings(screening, views, self._leads(translator, screening), size / student.num_parameters())

    def _leads(self, translator: Translator, screening: Screening) -> list[str]:
        """Without references nothing can gate a translation, so the teacher must win on the whole dev set."""
        matters = self.args.method == AUTO or (self.args.guard and (self.unlabelled or self.args.splices))
        if isinstance(translator, FileTranslator) and (self.unlabelled or self.args.splices):
            logger.warning("%s is a file, and cannot translate unlabelled text.", screening.teacher)
        if not matters or not screening.usable or isinstance(translator, FileTranslator):
            return []
        ours, leads = pair_scores(self.run.history.best.dev or {}), []
        for pair in screening.pairs:
            one = self.inputs.dev[pair]
            theirs = one.scores(translator.translate(one.codec.direction, one.sources), self.args.metric)["score"]
            if theirs > ours[pair]:
                leads.append(pair)
            else:
                logger.info(
                    "%s trails the student in %s, so it translates no unlabelled text.", screening.teacher, pair
                )
        return leads

    def _extras(self, trusted: list[str]) -> Extras:
        """Earlier teachers count if they were trained with, and are still among those given."""
        stages = self.run.history.stages if reads_earlier_models(self.args) else []
        records = [stage.teacher for stage in stages if stage.teacher and stage.status in ("kept", "refused")]
        known = [
            next((t.as_recorded(record) for t in self.teachers if t.is_recorded_as(record)), None) for record in records
        ]
        folders = [self.run.student(stage) for stage in stages if stage.kept][:-1]
        students = [
            Teacher(folder, trust_remote_code=self.args.trust_remote_code, **marks_of(self.args)) for folder in folders
        ]
        return Extras(self.unlabelled, trusted, [teacher for teacher in known if teacher], students)

    def _teach(self, stage: Stage, teacher: Teacher, found: Findings) -> None:
        args, started = self.args, time.monotonic()
        choice: dict[str, Any] = {}
        guard = self._guard(found.screening.pairs)
        extras = self._extras(found.leads if args.guard or teacher.model is None else found.screening.pairs)
        folder = workspace(self.run, teacher, extras)
        if args.method == AUTO:
            args, choice = self._choose(stage, teacher, found, extras, folder)
        candidate = self._train(stage, args, guard, folder, teacher, extras)
        self._judge(stage, candidate, guard, started)
        method = method_of(args, True)
        stage.settings = {"method": args.method, "detector": method.detector, **choice, **candidate.facts}
        if method.detector != "trivial":
            stage.settings |= {name: getattr(args, name) for name in ("alpha", "k_a", "k_b", "min_ratio")}
        control = None
        if args.control and candidate.dev and method.teacher:
            budget, steps = candidate.facts["max_tokens"], candidate.steps
            alike = changed(self._without_teacher(), max_tokens=budget, max_steps=steps, patience=steps)
            control = self._train(stage, alike, guard, folder, part="control")
        self.record(stage, candidate.model, candidate.dev, found.views, control)

    def _choose(
        self, stage: Stage, teacher: Teacher, found: Findings, extras: Extras, folder: Path
    ) -> tuple[KATrainingArguments, dict[str, Any]]:
        """The settings of the recipe that wins a short trial, and a record of the choice."""
        screening = found.screening
        standing = Standing(found.leads == screening.pairs, screening.transfer != "sequence", found.size)
        # The trials and the stage share their stores and translations.
        args = changed(self.args, store_dir=self.args.store_dir or str(folder / "shared"))
        unlabelled = len(self.unlabelled or ()) if extras.trusted else 0
        recipes = recipes_for(standing, args, self.inputs.corpus, unlabelled)
        guard, gains = self._guard(screening.pairs), {}
        for place, recipe in enumerate(recipes if len(recipes) > 1 else [], 1):
            if dev := self._train(stage, recipe.trial, guard, folder, teacher, extras, f"trial-{place}").dev:
                gains[recipe.name] = guard.merit(pair_scores(dev.scores))[1]
        best = winner(recipes, [gains.get(recipe.name, -float("inf")) for recipe in recipes])
        logger.info("Learning from %s by the recipe: %s.", teacher.name, best.name)
        return best.args, {"recipe": best.name, "trials": gains, "splices": best.args.splices}

    def _without_teacher(self) -> KATrainingArguments:
        """Plain fine-tuning. The store would hold back a student that has yet to meet the data."""
        return changed(self.args, method="finetune", store_weight=None)

    def _guard(self, pairs: Sequence[str]) -> Guard:
        return Guard(pair_scores(self.run.history.best.dev or {}), pairs, self.args.delta, self.args.tolerance)

    def _train(
        self,
        stage: Stage,
        args: KATrainingArguments,
        guard: Guard,
        folder: Path,
        teacher: Teacher | None = None,
        extras: Extras | None = None,
        part: str = "",
    ) -> Candidate:
        title = f"Stage {stage.index}: {stage.label}" + f", {part}" * bool(part)
        options = {"title": title, "teacher": teacher, "extras": extras, "part": part, "lora": self.lora}
        candidate = train_candidate(self.best_student(), self.run, self.inputs, args, guard.merit, folder, **options)
        if self.lora and candidate.dev:  # merging adapters rounds the weights
            candidate.dev = self.score(candidate.model, self.inputs.dev)
        return candidate

    def _judge(self, stage: Stage, candidate: Candidate, guard: Guard, started: float) -> None:
        if candidate.dev is None:
            stage.status, stage.reason = "refused", candidate.problem
        elif self.args.guard and (objection := guard.objection(pair_scores(candidate.dev.scores))):
            stage.status, stage.reason = "refused", f"{objection} {candidate.problem}".strip()
        else:
            stage.reason = f"{guard.praise(pair_scores(candidate.dev.scores))} {candidate.problem}".strip()
        stage.steps, stage.log, stage.seconds = candidate.steps, candidate.log, round(time.monotonic() - started, 1)
