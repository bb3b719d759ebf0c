"""Notice training pairs that the model was trained on before it came.

The model recites such pairs. A test set of them would make any real gain look like a loss, and a student that was
made from them has little else to lose.
"""

from typing import cast

from datasets import Dataset

from hf_ka import ranks
from hf_ka.corpus.ragged import Ragged
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.forcing import mean_loss
from hf_ka.history.records import ModelRecord
from hf_ka.models.codec import codec_for
from hf_ka.models.directions import UnknownPair
from hf_ka.models.memory import take_turn
from hf_ka.run.run import Run, Student
from hf_ka.run.texts import spread_sample
from hf_ka.trainers.arguments import KATrainingArguments

PARTLY_MEMORISED, MEMORISED = 0.25, 0.5

_SENTENCES_OF_A_TEXT = 256
_SENTENCES_OF_A_TRAINING_SET = 128


def knows_already(student: Student, args: KATrainingArguments, name: str, train: Dataset, dev: Dataset) -> bool:
    """Of one set, before a round has begun."""
    try:
        codec = codec_for(student.model.config, student.tokenizer, name, args.corpus_settings().markers)
    except UnknownPair:
        return False
    model = take_turn(student.model, args.device)

    def loss_on(text: Dataset) -> float:
        rows = EvalSet.of(codec, spread_sample(text, _SENTENCES_OF_A_TEXT)).features()
        return mean_loss(model, Ragged.of(row["input_ids"] for row in rows), Ragged.of(row["labels"] for row in rows))

    return _memorised(loss_on(train), loss_on(dev)) > PARTLY_MEMORISED


def memorised_as_it_came(run: Run) -> float:
    """Of all the round's pairs. After fine-tuning, a model whose knowledge comes from elsewhere would know them too."""
    history = run.history
    if not history.stages_of_round:  # a dry run
        return 0.0
    for stage in history.stages_of_round:
        if "memorised" in stage.settings:
            return stage.settings["memorised"]

    first = history.stages_of_round[0]
    fine_tuned_from_the_hub = any(cast(ModelRecord, earlier["student"]).get("revision") for earlier in history.lineage)
    dev = run.inputs.dev_sample(run.inputs.corpus.pairs)
    if (
        history.round.number > 1
        or run.new_pairs  # the text is in ids that the model did not have
        or fine_tuned_from_the_hub
        or run.inputs.corpus.stands_in
        or dev is None
        or not run.folder.has_student(first)
    ):
        return 0.0

    def measure() -> float:
        model = run.stored_student(first).model
        train = run.inputs.corpus.sample(_SENTENCES_OF_A_TRAINING_SET, seed=0)
        return _memorised(mean_loss(model, train.sources, train.labels), mean_loss(model, dev.sources, dev.labels))

    return round(ranks.on_first(measure), 2)


def _memorised(on_train: float, on_dev: float) -> float:
    """The share by which the loss is lower on the training pairs than on dev: 0 for text that is new to the model."""
    return 1 - on_train / on_dev if on_train < on_dev else 0.0
