"""Load a model to translate with, and work out its direction."""

from accelerate import PartialState
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.history.origin import origin_of
from hf_ka.languages import pair_name
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer


def load_on_device(
    source: ModelSource, tokenizer: TokenizerSource | None = None, trust_remote_code: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """A model that is named goes to the best device. One that is loaded already stays where its owner put it."""
    model, tokenizer = model_and_tokenizer(source, tokenizer, trust_remote_code)
    if model is not source:
        model = model.to(PartialState().device)
    return model, tokenizer


def choose_pair(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source_lang: str | None, target_lang: str | None
) -> str:
    """The languages that were given. The model fills in the rest, if only one of its directions fits."""
    recorded = origin_of(model).history.directions.values()
    known = [(direction["source_lang"], direction["target_lang"]) for direction in recorded]
    if not known:
        known = [(getattr(tokenizer, "source_lang", ""), getattr(tokenizer, "target_lang", ""))]

    fitting = [
        (source, target) for source, target in known if source_lang in (None, source) and target_lang in (None, target)
    ]
    if len(fitting) == 1:
        source_lang, target_lang = fitting[0]

    if not source_lang or not target_lang:
        raise HfKaError("The direction is unknown. Give --source-lang and --target-lang, such as en and de.")
    return pair_name(source_lang, target_lang)
