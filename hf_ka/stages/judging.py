"""Make a stage's candidates, take the best, and keep or refuse it."""

from hf_ka.history.stage import Stage, Status
from hf_ka.stages.candidates.protocol import Candidate, StagePlan
from hf_ka.stages.candidates.table import CANDIDATE_KINDS
from hf_ka.stages.checks.guard import Guard, Standing
from hf_ka.stages.checks.protocol import GuardSettings
from hf_ka.stages.context import RunContext


def guard_for(context: RunContext, taught: list[str], settings: GuardSettings) -> Guard:
    """It compares with the best student so far."""
    scores = context.run.history.best.dev
    assert scores is not None
    return Guard(scores.by_set(), taught, settings)


def best_candidate(plan: StagePlan) -> Candidate:
    candidates: list[Candidate] = []
    for kind in CANDIDATE_KINDS:
        candidates += list(kind.propose(plan, candidates))

    def standing(candidate: Candidate) -> Standing:
        if candidate.dev is None:
            return Standing(passes=False, gain=-float("inf"))
        return plan.guard.merit(candidate.dev.scores.by_set())

    return max(candidates, key=standing)


def judge(stage: Stage, candidate: Candidate, guard: Guard) -> None:
    """Write the outcome into `stage`."""
    stage.steps = candidate.record.steps
    stage.log = candidate.record.log
    if candidate.dev is None:
        stage.status = Status.REFUSED
        stage.reason = candidate.record.problem
        return

    scores = candidate.dev.scores.by_set()
    objection = guard.objection(scores) if guard.settings.enabled else None
    stage.status = Status.REFUSED if objection else Status.KEPT
    outcome = objection or f"Dev changed by {guard.gain(scores):+.2f}."
    stage.reason = f"{outcome} {candidate.record.problem}".strip()
