"""Make a stage's candidates, put each before the guard, and keep or refuse the best.

The candidates are the trained model and its blends with the student. A blend often keeps most of a gain and little
of a loss (Wortsman et al. 2022). It also averages away some of the training's noise, and so may beat both its ends.
"""

import copy
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import fmean

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.evaluation.evidence import OWN_METRIC, lead_between, likelihood_of, measure_of, rise_in_cross_entropy
from hf_ka.evaluation.statistics import Statistics
from hf_ka.history.records import CandidateRecord
from hf_ka.history.stage import Stage, Status
from hf_ka.languages import pair_of
from hf_ka.models.memory import take_turn
from hf_ka.run.inputs import SetKey
from hf_ka.run.plan import Speeds
from hf_ka.run.recording import ScoredModel, losses_of
from hf_ka.run.run import Results, Run
from hf_ka.steps.collapse import CollapseCheck
from hf_ka.steps.guard import Case, Loss, Noise, objection_to
from hf_ka.steps.training import TrainedModel, TrainingRecord
from hf_ka.trainers.early_stopping import Merit

_TRAINED_SHARES = (0.75, 0.5, 0.25)
# A model that keeps less than this of its old tokens has drifted, and may have lost a point on its old text.
# The lightest blend about halves that loss, for an eighth of the gain.
_AGREEMENT_WITHOUT_DRIFT = 0.95
_LIGHTEST_BLEND = 0.85


@dataclass(frozen=True)
class Candidate:
    """A model that might replace the student."""

    name: str
    make_model: Callable[[], PreTrainedModel]  # its result holds until another candidate's is called, to save memory
    record: TrainingRecord  # of the training that it comes from
    results: Results
    case: Case | None  # None if the loss diverged before the first evaluation
    has_drifted: bool = False  # and no keep set can say what that costs, so a blend that passes is preferred

    @property
    def gain(self) -> float:
        return self.case.gain if self.case else -math.inf

    @property
    def objection(self) -> str | None:
        return objection_to(self.case) if self.case else self.record.problem

    def scored(self, run: Run) -> ScoredModel | None:
        return ScoredModel(self.make_model(), run.inputs.sets, self.results, self.record.steps) if self.case else None


def taught_sets(run: Run, pairs: Collection[str]) -> list[str]:
    return [name for name in run.inputs.of_split("dev") if pair_of(name) in pairs and name in run.texts.taught_sets]


def checkpoint_merit(run: Run, pairs: Collection[str]) -> Merit:
    """Orders a training's checkpoints: one that the guard would keep beats any that it would not."""
    if run.scorer.num_beams == 1:
        student = {name: one.scores.score for (split, name), one in _of_student(run).items() if split == "dev"}
        floors = _floors(run)
    else:  # checkpoints are decoded greedily, and so must the student be
        student = run.greedy_scorer.evaluate(run.view_best(), run.ranking_sets).scores.by_set()
        floors = {}

    def merit(scores: Mapping[str, float]) -> tuple[bool, float]:
        changes = {name: score - student[name] for name, score in scores.items()}
        losses = [
            Loss(floors["dev", name].scores.score - scores[name], name) for name in scores if ("dev", name) in floors
        ]
        case = Case(changes, taught_sets(run, pairs), run.args.delta, run.args.tolerance, losses)
        return objection_to(case) is None, case.gain

    return merit


def mean_merit(scores: Mapping[str, float]) -> tuple[float]:
    """For a model that has much to learn. The guard's order would take a checkpoint that has yet to, and harms none."""
    return (fmean(scores.values()),)


def judge(run: Run, trained: TrainedModel, pairs: Collection[str]) -> list[Candidate]:
    """The trained model first, and then its blends. `pairs` are those that the stage teaches."""
    if trained.dev is None:
        return [Candidate("trained", lambda: trained.model, trained.record, {}, None)]

    rehearsal = trained.rehearsal
    unmeasured = {direction.pair for direction in rehearsal.taught} if rehearsal else set()
    unmeasured -= set(map(pair_of, run.texts.keep))

    makers: dict[str, Callable[[], PreTrainedModel]] = {"trained": lambda: trained.model}
    if run.args.guard:
        student = run.take_best()
        blend = copy.deepcopy(student.cpu())  # it serves for each share in turn
        shares = (_LIGHTEST_BLEND, *_TRAINED_SHARES) if unmeasured else _TRAINED_SHARES
        makers |= {f"{share:.0%} blend": partial(_blend, blend, student, trained, share) for share in shares}

    # The trained candidate is itself the best of its checkpoints.
    models = max(sum("eval_score" in entry for entry in trained.record.log), 1) + len(makers) - 1
    ranking = {("dev", name): dev for name, dev in run.ranking_sets.items()}
    taught = taught_sets(run, pairs)

    students_likelihood = cache(lambda: _likelihood(run, student, taught))

    candidates = []
    for name, make_model in makers.items():
        model = make_model()
        results = run.measure(model, ranking, trained.dev if name == "trained" and trained.dev_holds else None)
        case = _case(run, results, taught)
        if run.args.guard:
            noise = _noise(run, results, taught, models)
            if noise.is_borderline and isinstance(run.scorer.quality, str):
                rise = rise_in_cross_entropy(students_likelihood(), _likelihood(run, model, taught))
                noise = noise._replace(likelihood_gain=-rise)
            case = replace(case, noise=noise)
        candidates.append(Candidate(name, make_model, trained.record, results, case))

    # Old text grows with every round. So it is decoded from the highest gain down, and only until one passes.
    collapse = CollapseCheck(rehearsal, student) if rehearsal is not None and run.args.guard else None
    old_sets = [key for key in run.inputs.sets if key[0] != "test" and key not in ranking]
    for place in sorted(range(len(candidates)), key=lambda place: -candidates[place].gain):
        candidate = candidates[place]
        if candidate.objection is None or run.new_pairs or candidate.name == "trained":
            candidate = candidates[place] = _with_old_text(run, candidate, old_sets, collapse)
        if candidate.name == "trained" and _has_drifted(candidate, unmeasured):
            candidates[place] = replace(candidate, has_drifted=True)
        elif candidate.objection is None:
            break
    return candidates


def judging_seconds(run: Run, speeds: Speeds) -> float:
    blends = len(_TRAINED_SHARES) if run.args.guard else 0
    return blends * speeds.scoring["dev"] + (1 + blends) * speeds.scoring["keep"] + speeds.scoring["test"]


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    return max(
        candidates, key=lambda candidate: (candidate.objection is None, not candidate.has_drifted, candidate.gain)
    )


def settle(run: Run, stage: Stage, chosen: Candidate, candidates: Sequence[Candidate]) -> None:
    """Write the outcome into `stage`."""
    record = chosen.record
    stage.steps = record.steps
    stage.log = record.log
    stage.settings.update(record.facts)
    if chosen.case is None:
        stage.status = Status.REFUSED
        stage.reason = record.problem
        return

    if chosen.case.agreement:
        stage.settings["agreement"] = {pair: round(own, 3) for pair, (_, own) in chosen.case.agreement.items()}
    objection = chosen.objection if run.args.guard else None
    stage.status = Status.REFUSED if objection else Status.KEPT
    sentences = [objection or f"Dev changed by {chosen.gain:+.2f}."]
    if len(candidates) > 1:
        stage.settings["candidate"] = chosen.name
        stage.settings["candidates"] = [_record_of(candidate) for candidate in candidates]
        sentences.append(_about_the_others(chosen, trained=candidates[0]))
    stage.reason = " ".join(sentence for sentence in [*sentences, record.problem] if sentence)


@torch.no_grad()
def _blend(blend: PreTrainedModel, student: PreTrainedModel, trained: TrainedModel, share: float) -> PreTrainedModel:
    """Set the weights of `blend` this share of the way from the student's to the trained ones. On the CPU."""
    before, after = student.cpu().state_dict(), trained.model.cpu().state_dict()
    for name, weight in blend.cpu().named_parameters():
        torch.lerp(before[name], after[name], share, out=weight)
        if name in trained.new_rows:  # they had nothing to forget
            is_new = trained.new_rows[name].is_new
            weight[is_new] = after[name][is_new]
    return blend


def _with_old_text(run: Run, candidate: Candidate, old_sets: list[SetKey], collapse: CollapseCheck | None) -> Candidate:
    """A blend is given up at its first loss. That set moves to the front of `old_sets`, for the next to try first."""
    assert candidate.case is not None
    model, results = candidate.make_model(), dict(candidate.results)
    for key in list(old_sets):
        found = run.measure(model, {key: run.inputs.sets[key]})
        results |= found
        if any(loss.points > run.args.tolerance for loss in _losses(run, found)):
            old_sets.insert(0, old_sets.pop(old_sets.index(key)))
            if candidate.name != "trained" and not run.new_pairs:
                return replace(candidate, results=results, case=replace(candidate.case, losses=_losses(run, results)))

    case = replace(candidate.case, losses=_losses(run, results))
    if collapse is not None:
        case = collapse.with_agreement(case, model)
        if objection_to(case) is None or run.new_pairs:  # counting loops takes a decoding
            case = collapse.with_loops(case, model)
    return replace(candidate, results=results, case=case)


def _has_drifted(candidate: Candidate, pairs: Collection[str]) -> bool:
    agreement = candidate.case.agreement if candidate.case else {}
    return any(own < _AGREEMENT_WITHOUT_DRIFT * before for pair, (before, own) in agreement.items() if pair in pairs)


def _of_student(run: Run) -> Results:
    return run.results_after(run.history.current)


def _floors(run: Run) -> Results:
    """What each protected set is held to, so that small losses cannot add up."""
    return {key: one for key, one in run.results_after(run.history.baseline).items() if run.is_protected(key)}


def _case(run: Run, results: Results, taught: Sequence[str]) -> Case:
    """`results` are on dev sets alone."""
    changes = {key[1]: one.scores.score - _of_student(run)[key].scores.score for key, one in results.items()}
    return Case(changes, taught, run.args.delta, run.args.tolerance, _losses(run, results))


def _losses(run: Run, results: Results) -> list[Loss]:
    """On the protected sets among the `results`."""
    deciding = (measure_of(run.scorer.quality), OWN_METRIC)
    losses = []
    for key, floor in _floors(run).items():
        if key not in results:
            continue
        title = run.history.title_of(key[1], "dev") if key[0] == "dev" else " ".join(key)
        for measure, points in losses_of(floor, results[key]).items():
            losses.append(Loss(points, title, "" if measure in deciding else measure))

        # From round to round a set is held to the best score that it has had, unless that was given up.
        so_far = run.history.loss_so_far(*key)
        if run.history.round.number > 1 and so_far <= run.args.tolerance:
            losses.append(Loss(so_far + _of_student(run)[key].scores.score - results[key].scores.score, title))
    return losses


def _noise(run: Run, results: Results, taught: Sequence[str], models: int) -> Noise:
    before = [_of_student(run)["dev", name].evidence or {} for name in taught]
    after = [results["dev", name].evidence or {} for name in taught]
    sentences = sum(results["dev", name].scores.sentences for name in taught)
    return Noise(lead_between(before, after), sentences, models)


def _likelihood(run: Run, model: PreTrainedModel, taught: Sequence[str]) -> Statistics:
    take_turn(model, run.args.device)
    return ranks.on_first(lambda: np.vstack([likelihood_of(model, run.inputs.sets["dev", name]) for name in taught]))


def _about_the_others(chosen: Candidate, trained: Candidate) -> str:
    if chosen is trained or chosen.objection:
        return ""
    if trained.objection:
        unblended = "did not pass the guard"
    else:
        unblended = "drifted too far" if trained.has_drifted else "gained less"
    return f"That is the {chosen.name} of new and old weights, since the new ones alone {unblended}."


def _record_of(candidate: Candidate) -> CandidateRecord:
    noise = candidate.case.noise if candidate.case else None
    return CandidateRecord(
        name=candidate.name,
        scores={
            name if split == "dev" else f"{split} {name}": one.scores.score
            for (split, name), one in candidate.results.items()
        },
        lead=noise.lead.pooled if noise else None,
        objection=candidate.objection,
    )
