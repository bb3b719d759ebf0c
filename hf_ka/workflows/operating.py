"""The surgery within an `extend`, and the scores of the model before it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.history.history import History
from hf_ka.history.vocabulary import surgery_record
from hf_ka.languages import pair_of
from hf_ka.models.codec import Markers, codec_for
from hf_ka.stages.context import RunContext
from hf_ka.stages.extension import REFERENCE, score_base
from hf_ka.tokenization import EVSReport, substitute_vocabulary
from hf_ka.tokenization.rows import has_output_bias
from hf_ka.workflows.splits import Splits


def with_stored_init(surgery: Mapping[str, object], stored: History) -> Mapping[str, object]:
    """A run goes on with the `init` that it began with, though the default may have been another then."""
    if not stored.vocabulary:
        return surgery
    return {"init": surgery_record(stored.vocabulary)["init"], **surgery}


def operate(
    base: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    splits: Splits,
    new_pairs: Collection[str],
    seed: int,
    options: Mapping[str, object],
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The surgery sees only what is trained on. Replayed pairs count, or it would evict the pieces that they need."""
    by_pair = splits.pairs_to_learn()
    old = {pair: text for pair, text in by_pair.items() if pair not in new_pairs}
    new = {pair: by_pair[pair] for pair in new_pairs}

    # Without a bias a row is held back by shrinking it, which training would first have to undo.
    options = {"hold_back": has_output_bias(base), **options}

    # The options are a user's, and the surgery checks them.
    substitute: Callable[..., tuple[PreTrainedModel, PreTrainedTokenizerBase, EVSReport]] = substitute_vocabulary
    operated, new_tokenizer, _ = substitute(base, tokenizer, old=old, new=new, seed=seed, **options)
    return operated, new_tokenizer


def before_surgery(
    context: RunContext,
    base: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    new_pairs: Collection[str],
    markers: Markers,
) -> RunContext:
    """The run with the sets of the old pairs alone, as the model before surgery reads them."""

    def old_sets(sets: Mapping[str, EvalSet]) -> dict[str, EvalSet]:
        old = {name: one for name, one in sets.items() if pair_of(name) not in new_pairs}
        return {name: replace(one, codec=codec_for(base.config, tokenizer, name, markers)) for name, one in old.items()}

    inputs = context.inputs
    inputs = replace(inputs, dev=old_sets(inputs.dev), keep=old_sets(inputs.keep), test=old_sets(inputs.test))
    return replace(context, inputs=inputs)


def score_base_once(context: RunContext, base: PreTrainedModel) -> None:
    run = context.run
    if run.next_index() == REFERENCE:
        stage, examples = score_base(context, base)
        run.commit(stage, None, examples)
    elif context.statistics_after(run.history.stages[REFERENCE]) is None:
        score_base(context, base)  # for the statistics alone, which the verdict needs
