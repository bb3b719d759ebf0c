"""The two steps of an extension: change the vocabulary, and then train on the old and the new pairs together."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.history.records import surgery_record
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.languages import pair_of
from hf_ka.models.converted import vocabularies
from hf_ka.run.plan import PlannedWork, Speeds, effort_of
from hf_ka.run.recording import FinishedStage, ScoredModel
from hf_ka.run.run import Run, Student
from hf_ka.steps.judging import Candidate, best_of, judge, judging_seconds, mean_merit, settle
from hf_ka.steps.rate import find_rate, rate_cost
from hf_ka.steps.rehearsal import Rehearsal
from hf_ka.steps.training import Training, train, training_cost, workspace_for
from hf_ka.teachers.teacher import Teacher
from hf_ka.tokenization import EVSReport, substitute_vocabulary
from hf_ka.tokenization.rows import has_output_bias
from hf_ka.trainers.arguments import KATrainingArguments, changed


def operate(run: Run, options: Mapping[str, object]) -> None:
    """Do the surgery in memory, unless the round has stored it. Every check needs the new tokenizer, so this is first.

    It sees only what is trained on. Replayed pairs count, or it would evict the pieces that they need.
    """
    run.may_misspell = options.get("strategy") == "unadapted"
    if Surgery().is_done(run):
        return

    assert run.student is not None
    by_pair = run.texts.pairs_to_learn()
    old = {pair: text for pair, text in by_pair.items() if pair not in run.new_pairs}
    new = {pair: by_pair[pair] for pair in run.new_pairs}

    # Without a bias a row is held back by shrinking it, which training would first have to undo.
    options = {"hold_back": has_output_bias(run.student.model), **options}
    # The options are a user's, and the surgery checks them.
    substitute: Callable[..., tuple[PreTrainedModel, PreTrainedTokenizerBase, EVSReport]] = substitute_vocabulary
    model, tokenizer, report = substitute(*run.student, old=old, new=new, seed=run.args.seed, **options)
    sides = zip(vocabularies(tokenizer), vocabularies(run.student.tokenizer), strict=True)
    run.new_pieces = [" ".join(sorted(after.keys() - before.keys())) for after, before in sides]
    run.student = Student(model, tokenizer)
    run.history.vocabulary = report.to_dict()


class Surgery:
    """Its stage stores and scores what `operate` has made."""

    def is_done(self, run: Run) -> bool:
        return any(stage.kind == StageKind.SURGERY for stage in run.history.stages_of_round)

    def prepare(self, run: Run) -> None:
        pass

    def cost(self, run: Run, speeds: Speeds) -> list[PlannedWork]:
        return []

    def perform(self, run: Run) -> Iterator[FinishedStage]:
        assert run.student is not None and run.history.vocabulary is not None
        report = surgery_record(run.history.vocabulary)
        reason = f"{report['added']:,} pieces added and {report['evicted']:,} evicted."
        stage = Stage(run.folder.next_index(), StageKind.SURGERY, Status.KEPT, reason)
        stage.settings["new_pieces"] = run.new_pieces
        yield FinishedStage(stage, ScoredModel(run.student.model, run.inputs.sets, {}))


@dataclass(frozen=True)
class TrainNewPairs:
    """Its stage is always kept, since the model after surgery cannot translate the new pairs."""

    hold_old: float = 0.0  # the weight of the model before surgery, as a teacher of the old pairs

    def is_done(self, run: Run) -> bool:
        return any(stage.kind == StageKind.EXTEND for stage in run.history.stages_of_round)

    def prepare(self, run: Run) -> None:
        pass

    def cost(self, run: Run, speeds: Speeds) -> list[PlannedWork]:
        effort = effort_of(run.args, run.inputs.corpus, replay_share=run.replay_share)
        return [*rate_cost(run, speeds), training_cost(run, "training", speeds, effort, judging_seconds(run, speeds))]

    def perform(self, run: Run) -> Iterator[FinishedStage]:
        started = time.monotonic()
        find_rate(run)
        teacher = None
        if self.hold_old:
            old_pairs = [pair for pair in dict.fromkeys(map(pair_of, run.texts.train)) if pair not in run.new_pairs]
            teacher = Teacher(*run.as_round_began(), pairs=old_pairs, name="before surgery")

        args = _distilling(run.args, self.hold_old)
        title = "Training on old and new pairs"
        training = Training(args, run.training_corpus, mean_merit, workspace_for(run, teacher), title, teacher)
        training = replace(training, rehearsal=Rehearsal.of(run))
        candidates = judge(run, train(run, training), run.new_pairs)

        chosen = best_of(candidates)
        if chosen.case is None:
            raise HfKaError(f"{chosen.objection} The model after surgery is in {run.folder.model}.")

        stage = Stage(run.folder.next_index(), StageKind.EXTEND, Status.KEPT)
        if chosen.objection and run.args.guard:
            chosen = _loses_least(candidates, run.args.tolerance)
            stage.settings["passed"] = False
            if chosen.case and (chosen.case.collapsed_pairs or chosen.case.has_begun_to_loop):
                stage.settings["collapsed"] = True
        settle(run, stage, chosen, candidates)
        stage.status = Status.KEPT
        stage.seconds = round(time.monotonic() - started, 1)
        yield FinishedStage(stage, chosen.scored(run))


def _distilling(args: KATrainingArguments, weight: float) -> KATrainingArguments:
    """The vocabularies differ, so the store term is plain distillation from the old model as a foreign teacher."""
    return changed(
        args,
        method="kd",
        teacher_weight=weight,
        store_weight=0.0,
        transfer="token",
        detector=None,
        learn_from=None,
        divergence="kl",
        splices=0.0,
    )


def _loses_least(candidates: Sequence[Candidate], tolerance: float) -> Candidate:
    """Among those with at least half of the best gain on the new pairs: less would undo the training."""

    def harm(candidate: Candidate) -> tuple[float, float]:
        """How deep a collapse is, and then the worst loss on a protected set."""
        case = candidate.case
        assert case is not None
        collapse = max((1 - case.agreement[pair][1] for pair in case.collapsed_pairs), default=0.0)
        if case.has_begun_to_loop:
            collapse = max(collapse, case.added_loops[1])
        return collapse, max([tolerance, *(loss.points for loss in case.losses)])

    best_gain = max(candidate.gain for candidate in candidates)
    trained = [candidate for candidate in candidates if candidate.gain >= best_gain / 2 > 0] or candidates[:1]
    return min(trained, key=lambda candidate: (harm(candidate), -candidate.gain))
