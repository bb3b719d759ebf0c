"""Widen the adaptation with back-translated pairs. The reverse model is found, or else trained from the student."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.building import CorpusBuilder
from hf_ka.corpus.corpus import Corpus, PairOrigin
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Scorer
from hf_ka.history.records import StageSettings
from hf_ka.metrics import sentence_chrf
from hf_ka.models.codec import Codec
from hf_ka.models.directions import Direction
from hf_ka.models.reversing import can_be_turned, knows_reverse, reversed_codec, turned_codec
from hf_ka.pairs.back_translated import back_translated
from hf_ka.pairs.cache import TranslationCache
from hf_ka.pairs.filters import FilterChain
from hf_ka.run.known_text import memorised_as_it_came
from hf_ka.run.plan import Effort, PlannedWork, Speeds, effort_of
from hf_ka.run.run import Run
from hf_ka.run.texts import GivenText
from hf_ka.steps.diagnosis import does_the_task
from hf_ka.steps.recipes import MOST_DROPOUT_ON_NEW_TEXT, for_new_text, unless_set
from hf_ka.steps.training import Training, train
from hf_ka.teachers.teacher import Teacher, TeacherSource, blamed_on
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed

logger = get_logger(__name__)

_MADE_PER_REAL = 1.5  # pairs in an epoch. Where more are made, the user's are repeated
_SAMPLE_SIZE = 64  # dev sentences on which a reverse model is tried
_LONGER = 2  # than a plain stage, for the training of a reverse model: the direction is new to the student


def reverse_model_for(given: GivenText, model: TeacherSource | None, args: KATrainingArguments) -> Teacher | None:
    """The one that the user has named, if back-translation makes sense in this run."""
    if given.target_monolingual is None and model is not None:
        raise HfKaError("A reverse model needs text to back-translate. Give target_monolingual too.")
    if given.target_monolingual is not None and given.train is None:
        raise HfKaError("Back-translated text is learned beside training pairs. Give some, as train_dataset.")
    if given.target_monolingual is not None and not args.adapt:
        raise HfKaError("Back-translated text is learned by the adaptation of a new run. Start one that adapts.")
    return None if model is None else Teacher.of(model, args.trust_remote_code)


def check_reverse_model(run: Run, model: Teacher) -> None:
    if ranks.on_first(lambda: _score_backwards(run, model)) is None:
        raise HfKaError(
            f"The reverse model {model.name} does not translate {_backwards(run).pair}. Check its direction, or "
            "leave it out to have one trained."
        )


def with_back_translations(
    run: Run, corpus: Corpus, args: KATrainingArguments, named: Teacher | None, teachers: Sequence[Teacher]
) -> tuple[Corpus, KATrainingArguments, StageSettings]:
    """`corpus` and `args` are those of plain fine-tuning."""
    own, targets = run.taught_corpus, run.inputs.targets
    assert targets is not None
    memorised = memorised_as_it_came(run)
    args = for_new_text(args, own, len(targets), memorised, bool(run.lora))
    model = named or _known_reverse_model(run, teachers) or _trained_reverse_model(run, args)

    chain = FilterChain(run.texts.held_out)
    cache = TranslationCache(run.folder.back_translation)
    direction = _backwards(run)
    with blamed_on(model), model.loaded(args.device) as loaded:
        translate = partial(cache.translations, [loaded.key, direction.pair], partial(loaded.translate, direction))
        pairs = back_translated(targets, translate, own, chain)
    logger.info("Using %d pairs made by %s (%s).", len(pairs), model.name, chain.summary())

    facts = StageSettings(translations=dict(chain.counts), memorised=memorised)
    if any(model is given for given in (named, *teachers)):
        facts["reverse_model"] = model.describe()  # its licence may bind the student

    args, repeats = _adaptation_arguments(args, len(own), len(pairs))
    codec = own.parts[0].codec
    builder = CorpusBuilder(codec.config, args.max_train_length).add_corpus(corpus)
    for _ in range(repeats - 1):
        builder.add_corpus(own)
    builder.add_text(codec, pairs, origin=PairOrigin.BACK_TRANSLATED, spelled_only=True)
    return builder.finish(), args, facts


def back_translation_cost(run: Run, speeds: Speeds, has_reverse_model: bool) -> tuple[list[PlannedWork], Effort]:
    """What comes before the adaptation, and that training's effort. A reverse model is priced like the student."""
    corpus, made = run.inputs.corpus, len(run.inputs.targets or ())
    args = for_new_text(run.args, corpus, made, memorised=0.0)

    work = []
    if not has_reverse_model:
        effort = effort_of(_reverse_arguments(args), corpus)
        work.append(PlannedWork("train a reverse model, if none is found", speeds.training(effort), effort.updates))
    work.append(PlannedWork("back-translate", made * speeds.translating_a_sentence))

    args, repeats = _adaptation_arguments(args, len(corpus), made)
    return work, effort_of(args, corpus, made + (repeats - 1) * len(corpus), run.replay_share)


def _adaptation_arguments(args: KATrainingArguments, pairs: int, made: int) -> tuple[KATrainingArguments, int]:
    """For `made` pairs beside the user's `pairs`: the arguments, and how often the user's are in an epoch."""
    repeats = max(round(made / pairs / _MADE_PER_REAL), 1)
    # The user's pairs are seen as often as without it, and every made pair at least once.
    epochs = max(args.num_train_epochs / repeats, min(args.num_train_epochs, 1))
    args = unless_set(args, {"max_dropout": MOST_DROPOUT_ON_NEW_TEXT})
    return changed(args, num_train_epochs=epochs), repeats


def _known_reverse_model(run: Run, teachers: Sequence[Teacher]) -> Teacher | None:
    """The best at it of the student and the teachers. None if none of them knows the direction."""
    candidates = list(teachers)
    codec = run.taught_corpus.parts[0].codec
    if knows_reverse(codec):
        run.view_best()  # only then is a student with added characters on disk
        student = run.folder.respelled if run.is_respelled else run.folder.student(run.history.best)
        candidates.insert(0, _as_teacher(run, student, reversed_codec(codec), "the student"))

    scores = {}
    for place, candidate in enumerate(candidates):
        try:
            score = ranks.on_first(partial(_score_backwards, run, candidate))
        except TeacherError as error:
            logger.warning("%s It is passed over as a reverse model.", error)
            continue
        if score is not None:
            scores[place] = score
    return candidates[max(scores, key=scores.__getitem__)] if scores else None


def _trained_reverse_model(run: Run, args: KATrainingArguments) -> Teacher:
    """Fine-tune a copy of the student on the user's pairs, turned round."""
    if not can_be_turned(run.inputs.tokenizer):
        raise HfKaError("The student has a vocabulary for each side, so it cannot be reversed. Give --reverse-model.")
    codec = turned_codec(run.taught_corpus.parts[0].codec)
    builder = CorpusBuilder(codec.config, args.max_train_length)
    for part in run.taught_corpus.parts:
        builder.add_text(codec, part.text)

    logger.info("No model at hand translates backwards, so one is trained from your pairs, turned round.")
    dev = {codec.direction.pair: _dev_backwards(run, codec)}
    training = Training(
        _reverse_arguments(args),
        builder.finish(),
        merit=lambda scores: tuple(scores.values()),
        workspace=run.folder.back_translation,
        title="Reverse model",
        part="reverse",
        evaluate=partial(Scorer("chrf", 1, run.scorer.max_length).evaluate, sets=dev),
    )
    trained = train(run, training)
    if trained.dev is None:
        raise HfKaError(f"No reverse model could be trained. {trained.record.problem}")

    logger.info("The reverse model has %.1f BLEU on dev.", trained.dev.scores.bleu)
    return _as_teacher(run, trained.model, codec, "a model trained from the student")


def _reverse_arguments(args: KATrainingArguments) -> KATrainingArguments:
    steps = _LONGER * args.max_steps if args.max_steps > 0 else args.max_steps
    return changed(args, num_train_epochs=_LONGER * args.num_train_epochs, max_steps=steps)


def _as_teacher(run: Run, model: Path | PreTrainedModel, codec: Codec, name: str) -> Teacher:
    direction = codec.direction
    return Teacher(
        model,
        codec.tokenizer,
        name=name,
        pairs=[direction.pair],
        prefix=direction.prefix,
        source_code=direction.source_code,
        target_code=direction.target_code,
        trust_remote_code=run.args.trust_remote_code,
    )


def _backwards(run: Run) -> Direction:
    forward = run.taught_corpus.parts[0].direction
    return Direction(forward.target_lang, forward.source_lang)


def _dev_backwards(run: Run, codec: Codec) -> EvalSet:
    dev = run.inputs.joined_dev(run.taught_corpus.pairs[0])
    return EvalSet(codec, dev.references, dev.sources)


def _score_backwards(run: Run, model: Teacher) -> float | None:
    """Its chrF on a sample of dev. None if it does not know the direction, whatever it says of itself."""
    corpus = run.taught_corpus
    sample = _dev_backwards(run, corpus.parts[0].codec).sample(_SAMPLE_SIZE, seed=0)

    with blamed_on(model), model.loaded(run.args.device) as loaded:
        if not loaded.abilities.translates_any_text or loaded.refusal(_backwards(run)):
            return None
        outputs = loaded.translate(_backwards(run), sample.sources)

    if not does_the_task(outputs, sample.references, corpus.first_block(corpus.parts[0]).sources):
        return None
    return fmean(sentence_chrf(outputs, sample.references))
