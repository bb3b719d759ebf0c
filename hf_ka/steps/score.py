"""The first step of every round: check that its sets can judge a model, and score the model as it is."""

import math
from collections.abc import Iterator, Sequence

from hf_ka.errors import HfKaError
from hf_ka.evaluation.evidence import LINES_THAT_SUFFICE, Evidence, lines_to_show_a_loss, measure_of
from hf_ka.evaluation.significance import critical_value, standard_error_of
from hf_ka.evaluation.statistics import score_of_sums
from hf_ka.history.migration import TEXT_BEFORE_MIGRATION
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.languages import pair_of
from hf_ka.models.codec import codec_for
from hf_ka.models.directions import check_own_direction
from hf_ka.models.known_pairs import other_directions, same_pair
from hf_ka.models.memory import take_turn
from hf_ka.run.migration import adopt_scores
from hf_ka.run.plan import PlannedWork, Speeds
from hf_ka.run.recording import FinishedStage, ScoredModel, changes_in_round
from hf_ka.run.run import Run
from hf_ka.steps.guard import LEVEL, sentences_needed
from hf_ka.steps.judging import taught_sets
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

_GAIN_WORTH_SHOWING = 1.5  # points of BLEU or chrF
_USUAL_MODELS = 8  # that a stage picks its best from
# Two related models err on the same sentences, so their difference is steadier than either's score.
_STEADINESS = 0.6
# A student that scores next to nothing has next to no noise yet, and a user's metric has an unknown scale.
_FEWEST_SENTENCES = 200
_SAMPLE_SENTENCES = 128  # of each dev set, to learn its noise


class Score:
    def is_done(self, run: Run) -> bool:
        stages = run.history.stages_of_round
        return bool(stages) and not _awaits_verdict(run)

    def prepare(self, run: Run) -> None:
        if run.history.stages_of_round:
            adopt_scores(run)
            return

        if not run.args.allow_new_direction:
            _check_directions(run)
        _check_keep_sets(run)
        _name_unwatched_pairs(run)
        if run.args.guard and not run.texts.shrinks and taught_sets(run, run.texts.taught_pairs):
            _warn_if_dev_is_small(run)

    def cost(self, run: Run, speeds: Speeds) -> list[PlannedWork]:
        if run.history.stages_of_round:
            return []
        return [
            PlannedWork(
                "score the model as it came", sum(speeds.scoring.values()), students=0 if run.history.kept else 2
            )
        ]

    def perform(self, run: Run) -> Iterator[FinishedStage]:
        if run.history.stages_of_round:
            yield from _bring_up_to_date(run)
            return

        # Before a surgery the weights are not stored: the run's first student is the one that can learn its pairs.
        assert run.incoming is not None
        # A later round's student is stored already, unless it is now decoded otherwise.
        search = run.incoming.model.generation_config
        is_stored = bool(run.history.kept) and (search.num_beams or 1, search.max_length) == (
            run.scorer.num_beams,
            run.scorer.max_length,
        )
        status = Status.REFERENCE if run.new_pairs or is_stored else Status.KEPT
        stage = Stage(run.folder.next_index(), StageKind.INITIAL, status)
        sets = run.sets_for(run.incoming, without_pairs=run.new_pairs)
        yield FinishedStage(stage, ScoredModel(run.incoming.model, sets, {}))


def _awaits_verdict(run: Run) -> bool:
    """A round that an earlier release began has not been judged by today's rules, until its text is given again."""
    has_text = TEXT_BEFORE_MIGRATION not in run.history.setup
    return run.history.round.migrated_from is not None and has_text and not run.history.round.is_rejudged


def _bring_up_to_date(run: Run) -> Iterator[FinishedStage]:
    history = run.history
    history.round.is_rejudged = True
    if not history.kept:
        return

    best = history.best
    best.changes = changes_in_round(run, best, run.results_after(best))
    if any(change["low"] is None for change in best.changes):
        logger.warning("The student that this run began with has been deleted, so its verdict can have no intervals.")

    student = run.stored_student(best)
    if (student.model.generation_config.num_beams or 1) == run.scorer.num_beams:
        run.folder.save_history()
        return
    reason = f"The same weights, with the {run.scorer.num_beams} beams that the model came with."
    stage = Stage(run.folder.next_index(), StageKind.RESTORE, Status.KEPT, reason)
    yield FinishedStage(stage, ScoredModel(student.model, run.sets_for(student), run.results_after(best)))


def _check_directions(run: Run) -> None:
    """A slip such as de-en for en-de would cost hours, or watch nothing and replay nonsense."""
    assert run.incoming is not None
    config, tokenizer = run.incoming.model.config, run.incoming.tokenizer
    names = [*run.texts.keep, *run.texts.replay]
    if not run.new_pairs:
        names = [*(run.texts.train or run.texts.dev), *names]
    for name in names:
        if pair_of(name) not in run.new_pairs:
            direction = codec_for(config, tokenizer, name, run.args.corpus_settings().markers).direction
            check_own_direction(config, tokenizer, direction)


def _check_keep_sets(run: Run) -> None:
    tolerance = run.args.tolerance
    for name, keep in run.inputs.of_split("keep").items():
        needed = lines_to_show_a_loss(keep, tolerance, run.scorer.quality)
        lines = len(set(keep.sources))
        if ("keep", name) in run.memory.given and lines < needed and len(run.texts.keep[name]) < LINES_THAT_SUFFICE:
            raise HfKaError(
                f"The keep set {name} has {lines} lines, too few to show a loss of {tolerance:g} points, "
                f"so a model that forgets could pass. Give {needed} lines or more."
            )


def _name_unwatched_pairs(run: Run) -> None:
    assert run.incoming is not None
    trained = [part.direction for part in run.inputs.corpus.parts]
    watched = [eval_set.direction for eval_set in run.inputs.deciding]
    others = other_directions(run.incoming.model.config, run.incoming.tokenizer, trained, watched)
    run.history.unwatched = [other.pair for other in others if not any(same_pair(other, one) for one in watched)]


def _warn_if_dev_is_small(run: Run) -> None:
    sets = {name: run.inputs.sets["dev", name] for name in taught_sets(run, run.texts.taught_pairs)}
    sentences = sum(len(dev.sources) for dev in sets.values())

    needed = _FEWEST_SENTENCES
    if isinstance(run.scorer.quality, str):
        assert run.student is not None
        samples = {name: dev.sample(_SAMPLE_SENTENCES, seed=0) for name, dev in sets.items()}
        outputs = run.greedy_scorer.evaluate(take_turn(run.student.model, run.args.device), samples).hypotheses
        error = _score_error(run, [run.scorer.evidence(sample, outputs[name]) for name, sample in samples.items()])
        error *= math.sqrt(sum(map(len, outputs.values())) / sentences)  # the whole is steadier than a sample

        margin = critical_value(_USUAL_MODELS, LEVEL) * _STEADINESS * error
        needed = max(needed, sentences_needed(sentences, margin / _GAIN_WORTH_SHOWING))

    if sentences < needed:
        logger.warning(
            "Dev has %d sentences, so only a large gain can be kept. To show a modest one, give about %d.",
            sentences,
            needed,
        )


def _score_error(run: Run, evidence: Sequence[Evidence]) -> float:
    """The standard error of a model's mean score on these sets."""
    quality = run.scorer.quality
    errors = [standard_error_of(own[measure_of(quality)], score_of_sums(quality)) for own in evidence]
    return math.hypot(*errors) / len(errors)
