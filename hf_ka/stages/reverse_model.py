"""Find a model that translates the run's pair backwards, or else train one from the student."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.building import CorpusBuilder
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Scorer
from hf_ka.metrics import sentence_chrf
from hf_ka.models.codec import Codec
from hf_ka.models.directions import Direction
from hf_ka.models.reversing import can_be_turned, knows_reverse, reversed_codec, turned_codec
from hf_ka.stages.context import RunContext
from hf_ka.stages.inputs import Inputs
from hf_ka.stages.screening.diagnosis import does_the_task
from hf_ka.stages.training import Training, train
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed

logger = get_logger(__name__)

THE_STUDENT = "the student"
TRAINED = "a model trained from the student"
_SAMPLE_SIZE = 64  # dev sentences on which a model is tried
_LONGER = 2  # than a plain stage, since the direction is new to the student


def backwards(inputs: Inputs) -> Direction:
    forward = inputs.corpus.parts[0].direction
    return Direction(forward.target_lang, forward.source_lang)


def check_reverse_model(model: Teacher, context: RunContext) -> None:
    """For one that the user has named."""
    if ranks.on_first(lambda: _score_backwards(model, context)) is None:
        raise HfKaError(
            f"The reverse model {model.name} does not translate {backwards(context.inputs).pair}. Check its "
            "direction, or leave it out to have one trained."
        )


def known_reverse_model(context: RunContext, teachers: Sequence[Teacher]) -> Teacher | None:
    """The best at it of the student and the teachers. None if none of them knows the direction."""
    candidates = list(teachers)
    codec = context.inputs.corpus.parts[0].codec
    if knows_reverse(codec):
        student = context.run.student(context.run.history.best)
        candidates.insert(0, _as_teacher(student, reversed_codec(codec), THE_STUDENT, context))

    scores = {}
    for place, candidate in enumerate(candidates):
        try:
            score = ranks.on_first(partial(_score_backwards, candidate, context))
        except TeacherError as error:
            logger.warning("%s It is passed over as a reverse model.", error)
            continue
        if score is not None:
            scores[place] = score
    return candidates[max(scores, key=scores.__getitem__)] if scores else None


def trained_reverse_model(context: RunContext, args: KATrainingArguments, folder: Path) -> Teacher:
    """Fine-tune a copy of the student on the user's pairs, turned round. It resumes from `folder`."""
    inputs = context.inputs
    if not can_be_turned(inputs.tokenizer):
        raise HfKaError("The student has a vocabulary for each side, so it cannot be reversed. Give --reverse-model.")
    codec = turned_codec(inputs.corpus.parts[0].codec)

    builder = CorpusBuilder(codec.config, args.max_train_length)
    for part in inputs.corpus.parts:
        builder.add_text(codec, part.text)
    dev = {codec.direction.pair: _dev_backwards(inputs, codec)}
    turned = replace(
        context,
        inputs=Inputs(codec.tokenizer, builder.finish(), dev, keep={}, test={}),
        scorer=Scorer("chrf", 1, context.scorer.max_length),
    )

    logger.info("No model at hand translates backwards, so one is trained from your pairs, turned round.")
    args = reverse_arguments(args)
    training = Training(args, lambda scores: tuple(scores.values()), folder, "Reverse model", part="reverse")
    trained = train(turned, training)
    if trained.dev is None:
        raise HfKaError(f"No reverse model could be trained. {trained.record.problem}")

    logger.info("The reverse model has %.1f BLEU on dev.", trained.dev.scores.bleu)
    return _as_teacher(trained.model, codec, TRAINED, context)


def reverse_arguments(args: KATrainingArguments) -> KATrainingArguments:
    steps = _LONGER * args.max_steps if args.max_steps > 0 else args.max_steps
    return changed(args, num_train_epochs=_LONGER * args.num_train_epochs, max_steps=steps)


def _as_teacher(model: Path | PreTrainedModel, codec: Codec, name: str, context: RunContext) -> Teacher:
    direction = codec.direction
    return Teacher(
        model,
        codec.tokenizer,
        name=name,
        pairs=[direction.pair],
        prefix=direction.prefix,
        source_code=direction.source_code,
        target_code=direction.target_code,
        trust_remote_code=context.students.trust_remote_code,
    )


def _dev_backwards(inputs: Inputs, codec: Codec) -> EvalSet:
    dev = inputs.joined_dev(inputs.corpus.pairs[0])
    return EvalSet(codec, dev.references, dev.sources)


def _score_backwards(model: Teacher, context: RunContext) -> float | None:
    """Its chrF on a sample of dev. None if it does not know the direction, whatever it says of itself."""
    inputs = context.inputs
    part = inputs.corpus.parts[0]
    sample = _dev_backwards(inputs, part.codec).sample(_SAMPLE_SIZE, seed=0)

    with blamed_on(model), model.loaded(context.students.device) as loaded:
        if not loaded.abilities.translates_any_text or loaded.refusal(backwards(inputs)):
            return None
        outputs = loaded.translate(backwards(inputs), sample.sources)

    if not does_the_task(outputs, sample.references, inputs.corpus.first_block(part).sources):
        return None
    return fmean(sentence_chrf(outputs, sample.references))
