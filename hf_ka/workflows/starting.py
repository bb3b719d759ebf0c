"""How every run starts: the student is loaded, and the run's history is opened."""

import copy
from pathlib import Path
from typing import TYPE_CHECKING

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.evaluation.eval_set import length_limit
from hf_ka.evaluation.scoring import Scorer
from hf_ka.history.checksums import sound_copy_of
from hf_ka.history.history import History
from hf_ka.history.records import Decoding, direction_record
from hf_ka.history.run import RunKind
from hf_ka.metrics import quality_name
from hf_ka.models.families import check_trainable
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer
from hf_ka.runs.folder import RunFolder
from hf_ka.runs.students import Students
from hf_ka.stages.context import RunContext
from hf_ka.stages.inputs import Inputs
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.workflows.splits import Splits

if TYPE_CHECKING:
    from peft import PeftConfig

logger = get_logger(__name__)


def load_student(
    student: ModelSource, tokenizer: TokenizerSource | None, trust_remote_code: bool
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """A plain float32 model of our own; the caller's is never changed. LoRA adapters are merged in."""
    if isinstance(student, str | Path):
        student = sound_copy_of(student)
    model, tokenizer = model_and_tokenizer(student, tokenizer, trust_remote_code)
    if model is student:
        model = copy.deepcopy(model)
    if hasattr(model, "merge_and_unload"):
        model = model.merge_and_unload()

    if not model.config.is_encoder_decoder:
        family = model.config.model_type
        raise HfKaError(f"The student is a {family} model. Use an encoder-decoder, such as Marian or T5.")
    check_trainable(model.config)
    return model.float().eval(), tokenizer


def new_history(
    kind: RunKind, model: PreTrainedModel, splits: Splits, inputs: Inputs, args: KATrainingArguments
) -> History:
    """A history without stages, for a run with these inputs. The length limit does not depend on test."""
    limit = length_limit(model, inputs.deciding, args.generation_max_length)
    beams = args.generation_num_beams or model.generation_config.num_beams or 1
    left_out = {"too long": inputs.corpus.too_long, "with a character that the model lacks": inputs.corpus.misspelled}
    scored = [*inputs.deciding, *inputs.test.values()]
    return History(
        kind,
        directions={one.direction.pair: direction_record(one.direction) for one in scored},
        metric=quality_name(args.quality()),
        decoding=Decoding(num_beams=beams, max_length=limit),
        left_out={**splits.left_out, **left_out},
        setup={**splits.digests(), "settings": args.decisive_settings()},
    )


def run_context(
    run: RunFolder, inputs: Inputs, args: KATrainingArguments, lora: "int | PeftConfig | None" = None
) -> RunContext:
    """For a run that has begun. It decodes as its history says, also when it is resumed."""
    decoding = run.history.decoding
    scorer = Scorer(args.quality(), decoding["num_beams"], decoding["max_length"])
    return RunContext(run, inputs, scorer, Students(run, args.device, args.trust_remote_code), lora)
