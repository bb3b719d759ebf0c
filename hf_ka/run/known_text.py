"""Notice training pairs that the model was trained on before it came. A test set of those would prove nothing.

The model recites them, so any training that makes it translate better would seem to make it worse.
"""

from datasets import Dataset

from hf_ka.corpus.ragged import Ragged
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.forcing import mean_loss
from hf_ka.models.codec import codec_for
from hf_ka.models.directions import UnknownPair
from hf_ka.models.memory import take_turn
from hf_ka.run.run import Student
from hf_ka.run.texts import spread_sample
from hf_ka.trainers.arguments import KATrainingArguments

_SENTENCES = 256  # of each text
_MOST_LOSS = 0.75  # on known pairs, over that on dev


def knows_already(student: Student, args: KATrainingArguments, name: str, train: Dataset, dev: Dataset) -> bool:
    """Whether the model's loss is much lower on the `train` pairs of a set than on its `dev` pairs."""
    try:
        codec = codec_for(student.model.config, student.tokenizer, name, args.corpus_settings().markers)
    except UnknownPair:
        return False
    model = take_turn(student.model, args.device)

    def loss_on(text: Dataset) -> float:
        rows = EvalSet.of(codec, spread_sample(text, _SENTENCES)).features()
        return mean_loss(model, Ragged.of(row["input_ids"] for row in rows), Ragged.of(row["labels"] for row in rows))

    return loss_on(train) < _MOST_LOSS * loss_on(dev)
