"""The first step of a shrinking, which drops the pieces that the run's text does not need, and the rule of both steps.

A smaller model is kept if no dev or keep set falls more than `tolerance` below the model as it came.
"""

from collections.abc import Iterator
from itertools import chain

from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.data.pairs import sentences_in
from hf_ka.evaluation.evidence import OWN_METRIC, measure_of
from hf_ka.evaluation.scoring import Evaluation
from hf_ka.evaluation.timing import sentences_a_second
from hf_ka.history.records import ModelSize, Shrinkage
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.languages import languages_of, pair_of
from hf_ka.metrics import metric_title
from hf_ka.models.codec import codec_for
from hf_ka.models.directions import language_codes, make_specialist
from hf_ka.models.layers import decoder_depth
from hf_ka.models.memory import take_turn
from hf_ka.run.plan import PlannedWork, Speeds
from hf_ka.run.recording import FinishedStage, ScoredModel, losses_in_scores
from hf_ka.run.run import Results, Run, Student
from hf_ka.terminal import get_logger
from hf_ka.tokenization.pruning import Sample, prune_vocabulary
from hf_ka.tokenization.tables import PairSide

logger = get_logger(__name__)

_FEWEST_SENTENCES = 200  # with fewer, a point of BLEU comes and goes by chance


def prune_in_memory(run: Run) -> None:
    """Unless the round has kept a smaller model. The text is tokenised for the new vocabulary, so this is first."""
    with ranks.together():
        assert run.student is not None
        decoder_depth(run.student.model.config)  # fails now for a family that cannot be shrunk
        if len(run.history.kept) < 2:
            run.student = Student(*prune_vocabulary(*run.student, list(_samples(run, run.student))))


def _samples(run: Run, student: Student) -> Iterator[Sample]:
    """What the model must go on reading and writing. A dev set counts only for a pair that has no training text."""
    texts = run.texts.with_codes(lambda name, plain, coded: coded)
    for pair in dict.fromkeys(map(pair_of, [*texts.train, *texts.replay, *texts.dev, *texts.keep])):
        source_lang, target_lang = languages_of(pair)
        own = [text for name, text in texts.train.items() if pair_of(name) == pair]
        own = own or [text for name, text in texts.dev.items() if pair_of(name) == pair]
        own += [texts.unlabelled] if texts.unlabelled and pair in texts.taught_pairs else []
        # A little text of another kind would be lost among the training text.
        others = [[text] for name, text in [*texts.keep.items(), *texts.replay.items()] if pair_of(name) == pair]

        for group in filter(None, [own, *others]):
            yield Sample(PairSide.SOURCE, chain(*(sentences_in(text, source_lang) for text in group)))
            targets = [sentences_in(text, target_lang) for text in group if "translation" in text.column_names]
            if targets:
                yield Sample(PairSide.TARGET, chain(*targets))

        codec = codec_for(student.model.config, student.tokenizer, pair, run.args.corpus_settings().markers)
        terms = texts.glossaries.get(pair, [])
        yield Sample(PairSide.SOURCE, [codec.direction.prefix, *(term for term, _ in terms)], stands_for_more=False)
        yield Sample(PairSide.TARGET, [target or term for term, target in terms], stands_for_more=False)


class Prune:
    """Its stage scores what `prune_in_memory` has made."""

    def is_done(self, run: Run) -> bool:
        return any(stage.kind == StageKind.PRUNE for stage in run.history.stages_of_round)

    def prepare(self, run: Run) -> None:
        for name, dev in run.inputs.of_split("dev").items():
            if len(dev.sources) < _FEWEST_SENTENCES:
                logger.warning(
                    "The dev set %s has %d sentences. With fewer than %d, chance may keep or refuse a smaller model.",
                    name,
                    len(dev.sources),
                    _FEWEST_SENTENCES,
                )

    def cost(self, run: Run, speeds: Speeds) -> list[PlannedWork]:
        assert run.student is not None
        note = f"The vocabulary would keep {len(run.student.tokenizer):,} pieces."
        return [PlannedWork("score the smaller vocabulary", sum(speeds.scoring.values()), students=1, note=note)]

    def perform(self, run: Run) -> Iterator[FinishedStage]:
        assert run.student is not None
        stage = Stage(run.folder.next_index(), StageKind.PRUNE, Status.KEPT)
        if run.student.model.num_parameters() == run.as_round_began().model.num_parameters():
            yield FinishedStage(Stage(stage.index, stage.kind, Status.SKIPPED, "The text may need every piece."))
        else:
            yield FinishedStage(stage, judge_smaller(run, stage, run.student.model))


def judge_smaller(run: Run, stage: Stage, model: PreTrainedModel, decoded_dev: Evaluation | None = None) -> ScoredModel:
    """Score and time a smaller model, and write into `stage` whether it is kept."""
    make_specialist(model.config, without=run.history.unwatched)
    deciding = {key: one for key, one in run.inputs.sets.items() if key[0] != "test"}
    results = run.measure(model, deciding, decoded_dev)
    shrinkage = stage.settings["shrinkage"] = ranks.on_first(lambda: _shrinkage(run, model))

    points, title, measure = _worst_loss(run, results)
    is_within = points <= run.args.tolerance
    stage.status = Status.KEPT if is_within or not run.args.guard else Status.REFUSED

    share = shrinkage["after"]["weights"] / shrinkage["before"]["weights"]
    fall = f"{title} fell by {points:.2f}{measure}" if points > 0 else "no dev or keep set fell"
    bound = f", {'within' if is_within else 'more than'} the tolerance of {run.args.tolerance:g}" if points > 0 else ""
    stage.reason = f"With {share:.0%} of the weights, {fall}{bound}."
    return ScoredModel(model, run.inputs.sets, results, stage.steps)


def _worst_loss(run: Run, results: Results) -> tuple[float, str, str]:
    """The points, the set, and the measure where it is not the deciding one."""
    as_it_came = run.results_after(run.history.stages_of_round[0])
    deciding = (measure_of(run.scorer.quality), OWN_METRIC)
    return max(
        (points, " ".join(key), "" if measure in deciding else f" {metric_title(measure)}")
        for key, result in results.items()
        for measure, points in losses_in_scores(as_it_came[key], result).items()
    )


def _shrinkage(run: Run, model: PreTrainedModel) -> Shrinkage:
    """Both models are timed now, since a machine's speed changes with its load."""

    def size_of(student: Student) -> ModelSize:
        dev = [one for (split, _), one in run.sets_for(student).items() if split == "dev"]
        take_turn(student.model, run.args.device)
        speed = sentences_a_second(student.model, dev, run.scorer.num_beams, run.scorer.max_length)
        return ModelSize(
            weights=student.model.num_parameters(),
            pieces=len(student.tokenizer),
            decoder_layers=decoder_depth(student.model.config),
            sentences_a_second=round(speed, 2),
        )

    original = run.as_round_began()
    wanted = [one.direction for one in run.inputs.deciding] + [part.direction for part in run.inputs.corpus.parts]
    used_codes = {code for direction in wanted for code in (direction.source_code, direction.target_code)}
    return Shrinkage(
        before=size_of(original),
        after=size_of(Student(model, run.inputs.tokenizer)),
        device=run.args.device.type,
        pairs=list(dict.fromkeys(direction.pair for direction in wanted)),
        dropped_pairs=list(run.history.unwatched),
        dropped_languages=len(set(language_codes(original.tokenizer)) - used_codes),
    )
