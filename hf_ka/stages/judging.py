"""Make a stage's candidates, put each through the checks, and keep or refuse the best."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from hf_ka.evaluation.evidence import losses_between
from hf_ka.history.history import History
from hf_ka.history.records import CandidateRecord
from hf_ka.history.stage import Stage, Status
from hf_ka.languages import pair_of
from hf_ka.metrics import metric_title
from hf_ka.stages.candidates.protocol import Candidate, StagePlan
from hf_ka.stages.candidates.table import CANDIDATE_KINDS
from hf_ka.stages.checks.guard import Guard, Standing
from hf_ka.stages.checks.protocol import GuardSettings
from hf_ka.stages.context import RunContext
from hf_ka.stages.noise_gauge import NoiseGauge
from hf_ka.trainers.early_stopping import Merit


@dataclass(frozen=True)
class Judgement:
    candidate: Candidate
    gain: float
    loss: float  # on the protected set that it harms most
    objection: str | None
    lead: float | None = None  # in standard errors; measured only if no other check objects

    @property
    def standing(self) -> Standing:
        return Standing(self.objection is None, self.gain)


def guard_for(context: RunContext, pairs: Collection[str], settings: GuardSettings) -> Guard:
    """For a stage that teaches `pairs`. It compares with the best student so far, and with the model as it came."""
    history = context.run.history
    assert history.best.dev is not None
    taught = [name for name in context.inputs.dev if pair_of(name) in pairs]
    if history.has_first_rules:
        return Guard(history.best.dev.by_set(), taught, settings)

    baseline = _baseline(history)
    protected = {}
    for split, name in context.inputs.protected:
        scores = baseline.scores_on(split)
        assert scores is not None
        protected[name if split == "dev" else f"keep {name}"] = scores.pairs[name].score
    return Guard(history.best.dev.by_set(), taught, settings, protected)


def checkpoint_merit(context: RunContext, guard: Guard) -> Merit:
    """Checkpoints are decoded greedily, so they are set beside the student's greedy scores."""
    if context.scorer.num_beams == 1:
        return guard.merit
    greedy = context.greedy_scorer.evaluate(context.students.view_best(), context.inputs.dev)
    return replace(guard, before=greedy.scores.by_set(), protected={}).merit


def judge_candidates(plan: StagePlan) -> list[Judgement]:
    candidates: list[Candidate] = []
    for kind in CANDIDATE_KINDS:
        candidates += list(kind.propose(plan, candidates))

    # The trained candidate is itself the best of its checkpoints.
    checkpoints = sum("eval_score" in entry for entry in candidates[0].record.log)
    models = max(checkpoints, 1) + len(candidates) - 1
    gauge = NoiseGauge(plan.context, plan.guard.taught, models)
    return [_judgement(plan, candidate, gauge) for candidate in candidates]


def best_of(judgements: Sequence[Judgement]) -> Judgement:
    return max(judgements, key=lambda judgement: judgement.standing)


def settle(stage: Stage, chosen: Judgement, judgements: Sequence[Judgement], guard: Guard) -> None:
    """Write the outcome into `stage`."""
    record = chosen.candidate.record
    stage.steps = record.steps
    stage.log = record.log
    stage.settings.update(record.facts)
    if chosen.candidate.dev is None:
        stage.status = Status.REFUSED
        stage.reason = record.problem
        return

    objection = chosen.objection if guard.settings.enabled else None
    stage.status = Status.REFUSED if objection else Status.KEPT
    sentences = [objection or f"Dev changed by {chosen.gain:+.2f}."]
    if len(judgements) > 1:
        stage.settings["candidate"] = chosen.candidate.name
        stage.settings["candidates"] = [_record_of(judgement) for judgement in judgements]
        sentences.append(_about_the_others(chosen, judgements))
    stage.reason = " ".join(sentence for sentence in [*sentences, record.problem] if sentence)


def _about_the_others(chosen: Judgement, judgements: Sequence[Judgement]) -> str:
    trained = judgements[0]
    if chosen is trained:
        return "No blend with the student before it passed either." if chosen.objection else ""

    alone = trained.objection or f"Dev changed by {trained.gain:+.2f}."
    return f"That is the {chosen.candidate.name} of the trained weights with the student's. Unblended: {alone}"


def _record_of(judgement: Judgement) -> CandidateRecord:
    candidate = judgement.candidate
    return CandidateRecord(
        name=candidate.name, scores=candidate.scores, lead=judgement.lead, objection=judgement.objection
    )


def _judgement(plan: StagePlan, candidate: Candidate, gauge: NoiseGauge) -> Judgement:
    if candidate.dev is None:
        return Judgement(candidate, -math.inf, math.inf, candidate.record.problem)

    guard = plan.guard
    evidence = guard.evidence(candidate.scores)
    loss = max(evidence.losses.values(), default=0.0)
    objection = guard.objection(candidate.scores)
    if objection or not guard.settings.enabled or plan.context.run.history.has_first_rules:
        return Judgement(candidate, evidence.gain, loss, objection)

    objection = _hidden_loss(plan, candidate, evidence.gain)
    if objection:
        return Judgement(candidate, evidence.gain, loss, objection)

    noise = gauge.noise_of(candidate.dev, evidence.gain)
    return Judgement(candidate, evidence.gain, loss, guard.objection(candidate.scores, noise), noise.lead)


def _hidden_loss(plan: StagePlan, candidate: Candidate, gain: float) -> str | None:
    """A loss on a protected set that the deciding metric has missed."""
    context = plan.context
    if not context.inputs.protected or not isinstance(context.scorer.quality, str):
        return None
    before = context.statistics_after(_baseline(context.run.history))
    if before is None:
        return None

    evaluations = {split: found for split, found in (("dev", candidate.dev), ("keep", candidate.keep)) if found}
    after = context.statistics_of(candidate.make_model(), evaluations)
    tolerance = plan.guard.settings.tolerance
    for split, name in context.inputs.protected:
        for measure, loss in losses_between(before[split, name], after[split, name]).items():
            if loss > tolerance:
                title = name if split == "dev" else f"keep {name}"
                return (
                    f"Dev rose by {gain:.2f}, but by {metric_title(measure)} {title} is {loss:.2f} below the model as "
                    f"it came, more than the tolerance of {tolerance:g}."
                )
    return None


def _baseline(history: History) -> Stage:
    """An extension may have had to accept a loss past the tolerance. Later stages are held to what it left."""
    forced = [stage for stage in history.kept if stage.settings.get("passed") is False]
    return forced[-1] if forced else history.stages[0]
