"""Find a run's learning rate: train briefly at a few rates, and take the one that leaves the least loss.

The loss is that on dev plus that on replayed text, so a rate pays for what it makes the model forget.
docs/learning-rate.md has the method and its figures.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from transformers import PreTrainedConfig, PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.corpus import Corpus, PairOrigin
from hf_ka.evaluation.forcing import mean_loss
from hf_ka.history.history import FILENAME
from hf_ka.history.records import RateSearch
from hf_ka.models.states import default_learning_rate
from hf_ka.run.plan import PlannedWork, Speeds, effort_of
from hf_ka.run.run import Run
from hf_ka.steps.rehearsal import Rehearsal
from hf_ka.steps.training import Training, train, without_teacher
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.defaults import DefaultNumber

logger = get_logger(__name__)

_LOWER, _HIGHER = (0.3, 0.1, 0.03), (3, 10)  # times the first rate
_MOST_TRIALS = 4
_TRIAL_SHARE = 0.04  # of a stage's updates
_FEWEST_STEPS, _MOST_STEPS = 4, 100  # of a trial
_SENTENCES = 48  # of each set. All trials read the same ones, so few will do

_REPLAY_WEIGHT = 0.5  # a trial replays no made-up sources, and so forgets more than a stage would

# A rate must beat the one before it by this share of the untrained loss. A lower rate has the harder test: it leads
# after a few steps just by disturbing the model less, and falls behind over a whole stage.
_MARGIN_DOWN, _MARGIN_UP = 0.08, 0.02


def find_rate(run: Run) -> None:
    """Before a training. It sets the rate in `run.args`, unless the user has."""
    if run.args.learning_rate is not None:
        return
    run.args = changed(run.args, relative_rates=_kind(run) == "relative")
    search = _earlier_search(run)
    if search is None and _trial_steps(run):
        search = run.history.round.rate_search = _search(run)
        ranks.on_first(lambda: run.history.save(run.folder.path / FILENAME))
    run.args = changed(run.args, learning_rate=DefaultNumber(search["rate"] if search else _first_rate(run)))


def rate_cost(run: Run, speeds: Speeds) -> list[PlannedWork]:
    if run.args.learning_rate is not None or _earlier_search(run) or not _trial_steps(run):
        return []
    effort = effort_of(run.args, run.inputs.corpus, replay_share=run.replay_share)
    share = _MOST_TRIALS * _trial_steps(run) / effort.updates
    return [PlannedWork("find the learning rate", share * effort.epochs * effort.pairs * speeds.training_a_pair)]


def best_rate(first: float, untrained: float, loss_after: Callable[[float], float]) -> float:
    """Walk down from the `first` rate, or else up, while the loss falls clearly. A loss of inf has diverged."""
    best, least = first, loss_after(first)
    for factors, margin in ((_LOWER, _MARGIN_DOWN), (_HIGHER, _MARGIN_UP)):
        for factor in factors:
            rate = float(f"{first * factor:.2g}")
            loss = loss_after(rate)
            if loss > least - margin * untrained:
                break
            best, least = rate, loss
        if best != first:
            break
    return best


def _search(run: Run) -> RateSearch:
    started = time.monotonic()
    steps, judged_on = _trial_steps(run), _judged_on(run)
    trials: dict[str, float | None] = {}

    def loss_of(model: PreTrainedModel) -> float:
        return ranks.on_first(
            lambda: sum(weight * mean_loss(model, one.sources, one.labels) for one, weight in judged_on)
        )

    def loss_after(rate: float) -> float:
        args = _trial_arguments(run.args, rate, steps)
        workspace, title = run.folder.path / "work", f"A trial of {rate:g}"
        trial = Training(args, run.training_corpus, lambda _: (), workspace, title, part="trial", is_trial=True)
        trained = train(run, trial)
        loss = loss_of(trained.model)
        has_diverged = bool(trained.record.problem) or not math.isfinite(loss)
        trials[f"{rate:g}"] = None if has_diverged else round(loss, 4)
        return math.inf if has_diverged else loss

    untrained = loss_of(run.view_best())
    rate = best_rate(_first_rate(run), untrained, loss_after)
    logger.info("Of %d learning rates that were tried for %d steps, %g did best.", len(trials), steps, rate)
    return RateSearch(
        rate=rate,
        kind=_kind(run),
        untrained=round(untrained, 4),
        trials=trials,
        steps=steps,
        seconds=round(time.monotonic() - started, 1),
    )


def _earlier_search(run: Run) -> RateSearch | None:
    searches = [one.rate_search for one in run.history.rounds if one.rate_search]
    return next((search for search in searches if search["kind"] == _kind(run)), None)


def _kind(run: Run) -> str:
    """A rate means something else for each."""
    if run.lora:
        return "adapters"
    # T5's tensors differ in size 500-fold. With relative rates it learns more, but also forgets more.
    is_specialist_t5 = "t5" in _config(run).model_type and not run.args.protects()
    return "relative" if run.args.relative_rates or is_specialist_t5 else "plain"


def _first_rate(run: Run) -> float:
    return default_learning_rate(_config(run), has_adapters=bool(run.lora), is_relative=run.args.relative_rates)


def _config(run: Run) -> PreTrainedConfig:
    return run.inputs.corpus.parts[0].codec.config


def _trial_steps(run: Run) -> int:
    """0 where the run has no pairs, or its stages are too short to pay for trials."""
    if run.inputs.corpus.stands_in or run.inputs.dev_sample(run.texts.taught_pairs) is None:
        return 0
    steps = int(_TRIAL_SHARE * effort_of(run.args, run.inputs.corpus, replay_share=run.replay_share).updates)
    return min(steps, _MOST_STEPS) if steps >= _FEWEST_STEPS else 0


def _trial_arguments(args: KATrainingArguments, rate: float, steps: int) -> KATrainingArguments:
    """Dropout's noise would hide the differences. Label smoothing raises the loss of a model that never had it."""
    plain = {"warmup_steps": 0, "max_dropout": 0.0, "label_smoothing_factor": 0.0}
    return changed(without_teacher(args), learning_rate=rate, max_steps=steps, **plain)


def _judged_on(run: Run) -> list[tuple[Corpus, float]]:
    """With their weights: a sample of dev, and one of made-up sources or of the old text that is replayed."""
    dev = run.inputs.dev_sample(run.texts.taught_pairs)
    assert dev is not None
    old = [part for part in run.training_corpus.parts if part.replay_share and part.origin != PairOrigin.GLOSSARY]
    rehearsal = Rehearsal.of(run)
    replayed = None
    # Where a taught pair needs made-up sources, the replayed text does not stand for all that the model knew.
    if rehearsal and (rehearsal.taught or not old):
        replayed = rehearsal.sample(_SENTENCES // 2)
    elif old:
        replayed = replace(run.training_corpus, parts=old).sample(math.ceil(_SENTENCES / len(old)), seed=0)
    return [(dev.sample(_SENTENCES, seed=0), 1.0), *([(replayed, _REPLAY_WEIGHT)] if replayed else [])]
