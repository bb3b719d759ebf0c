"""Add languages to a model's vocabulary: the surgery from start to end."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.data import CorpusSource
from hf_ka.files import atomic, write_json
from hf_ka.history.history import FILENAME, History
from hf_ka.history.origin import EVS_FILE, carry, origin_of, surgery_history
from hf_ka.languages import split_pair
from hf_ka.models.directions import declared_directions, record_direction, resolve_direction
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer, save_model
from hf_ka.tokenization.markers import describe_marker, new_directions, old_markers, protect_prefixes
from hf_ka.tokenization.measuring import measure
from hf_ka.tokenization.report import EVSReport
from hf_ka.tokenization.request import Init, SelectionSettings, Strategy, check_request
from hf_ka.tokenization.rows import RowInit, attach_embeddings, check_rows, remap_model
from hf_ka.tokenization.strategies.planning import plan_tables
from hf_ka.tokenization.texts import LanguageText, known_languages, read_texts, sides_lacking_text
from hf_ka.tokenization.vocabulary.plan import Plan, assign_ids
from hf_ka.tokenization.vocabulary.tables import SOURCE_TABLE, read_tables
from hf_ka.tokenization.vocabulary.writing import write_tokenizer


def substitute_vocabulary(
    model: ModelSource,
    tokenizer: TokenizerSource | None = None,
    *,
    old: Mapping[str, CorpusSource] | None = None,
    new: Mapping[str, CorpusSource],
    strategy: str = "guarded",
    max_swaps: int | None = None,
    new_vocab_size: int | None = None,
    init: str = "spelling",
    language_codes: Mapping[str, str] | None = None,
    output_dir: str | Path | None = None,
    seed: int = 0,
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase, EVSReport]:
    """Swap pieces that the old languages hardly use for pieces of new ones (Huang et al. 2022).

    The model still has to be trained on the new pairs afterwards. `extend` does both.

    Args:
        model: A Hub id, a folder or an encoder-decoder model.
        tokenizer: Its tokenizer, if that cannot be found from the model.
        old: Text of pairs that the model translates, as `{"en-de": anything that load_parallel reads}`. A small sample
            will do. Without it, the tokenizer's own scores decide what is evicted.
        new: Text of the pairs to add, in the same form.
        strategy: "guarded", "entropy" (the paper's rule), or one of its comparisons: "frequency", "adapted",
            "unadapted", "expansion", "oracle".
        max_swaps: The most pieces to add. Without it, "guarded" stops before old sentences change too often.
        new_vocab_size: The size of the vocabulary trained on the new languages, from which pieces are chosen.
        init: A new row starts as the mean of the old pieces that spell it ("spelling"), or at random ("gaussian").
        language_codes: For M2M100, NLLB and mBART, the code that a new language takes, as `{"kl": "zu"}`.
        output_dir: An absent or empty folder for the model, the tokenizer, the history and the reports.
        seed: The same seed and inputs give the same bytes.

    Returns:
        A new model, a new stock tokenizer and an `EVSReport`. The caller's model and tokenizer are left as they were.

    Raises:
        HfKaError: If an argument is wrong, the model or its tokenizer cannot be edited, or the new languages'
            characters need more rows than there are to give.

    Example:
        >>> model, tokenizer, report = substitute_vocabulary(
        ...     "Helsinki-NLP/opus-mt-en-de", old={"en-de": "data/sample"}, new={"en-ru": "data/train"}
        ... )
        >>> print(report)
    """
    check_request(old, new, strategy, max_swaps, new_vocab_size, init, output_dir, language_codes)
    settings = SelectionSettings(Strategy(strategy), max_swaps, new_vocab_size)
    old = old or {}

    # Read the vocabulary.
    old_model, old_tokenizer = model_and_tokenizer(model, tokenizer)
    tables = read_tables(old_model, old_tokenizer)
    check_rows(old_model, tables)
    attach_embeddings(old_model, tables)

    # Decide how the new pairs will be selected.
    config = old_model.config
    given_directions = [resolve_direction(config, old_tokenizer, *split_pair(pair)) for pair in old]
    old_directions = [*given_directions, *declared_directions(config, old_tokenizer)]
    added_directions, new_markers = new_directions(config, old_tokenizer, old_directions, new, language_codes or {})
    protect_prefixes(tables[SOURCE_TABLE], config, old_tokenizer, old_directions + added_directions)

    # Read the corpora. A model that has tags or codes is taken to know more languages than they show.
    segmenters = {side: segmenter for table in tables for side, segmenter in table.segmenters.items()}
    known = known_languages(old_directions, segmenters)
    texts = read_texts(old, new, segmenters, known, seed)
    markers = old_markers(old_tokenizer)
    unsampled_sides = set(segmenters) if markers or not old else sides_lacking_text(texts, known)

    # Choose the pieces, and build a tokenizer and a model that have them.
    plans = plan_tables(tables, texts, new_markers, unsampled_sides, settings)
    edits = [assign_ids(table, plan, old_tokenizer) for table, plan in zip(tables, plans, strict=True)]
    new_tokenizer = write_tokenizer(old_tokenizer, edits, new_markers)
    new_model = remap_model(old_model, edits, RowInit(Init(init), seed, new_markers, markers))
    for direction in given_directions + added_directions:
        record_direction(new_model.config, direction)
    _rename(new_model, new_tokenizer, str(output_dir or ""))

    size_before = sum(len(table.ids) for table in tables)
    evicted = sum(len(plan.evicted) for plan in plans)
    report = EVSReport(
        base_model=_name_of(model),
        strategy=strategy,
        init=init,
        seed=seed,
        old_pairs=list(old),
        new_pairs=list(new),
        size_before=size_before,
        size_after=sum(len(edit.new_ids) for edit in edits),
        kept=size_before - evicted,
        evicted=evicted,
        added=sum(len(plan.added) for plan in plans),
        overlap=1 - evicted / size_before,
        expected_unchanged=_expected_unchanged(plans),
        markers={pair: describe_marker(direction) for pair, direction in zip(new, added_directions, strict=True)},
        languages=[measure(text, old_tokenizer, new_tokenizer) for text in texts],
        notes=_notes(texts, settings.strategy, has_old_text=bool(old)),
    )

    history = surgery_history(origin_of(old_model), report.to_dict())
    carry(new_model, history)
    if output_dir is not None:
        _save(Path(output_dir), new_model, new_tokenizer, report, history)
    return new_model, new_tokenizer, report


def _name_of(model: ModelSource) -> str:
    if isinstance(model, str | Path):
        return str(model)
    return str(getattr(model, "name_or_path", ""))


def _rename(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, name: str) -> None:
    """Replace the name that the model was loaded by, which would lead to the old tokenizer."""
    model.name_or_path = name
    model.config.name_or_path = name
    tokenizer.name_or_path = name


def _expected_unchanged(plans: Sequence[Plan]) -> float | None:
    """The mean of the tables' estimates, if the strategy makes any."""
    estimates = [plan.expected_unchanged for plan in plans if plan.expected_unchanged is not None]
    if not estimates:
        return None
    return sum(estimates) / len(estimates)


def _notes(texts: Sequence[LanguageText], strategy: Strategy, *, has_old_text: bool) -> list[str]:
    notes = []
    if not has_old_text and strategy != Strategy.EXPANSION:
        notes.append("No old pair was given, so the tokenizer's own scores decided which pieces to evict.")
    if not any(text.is_new for text in texts):
        notes.append("The model has every language of the new pairs already, so none needed pieces.")
    return notes


def _save(
    folder: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, report: EVSReport, history: History
) -> None:
    """Write the whole folder, or nothing."""
    with atomic(folder.expanduser().resolve()) as draft:
        save_model(model, tokenizer, draft)
        write_json(draft / EVS_FILE, report.to_dict())
        history.save(draft / FILENAME)
        report.write_html(draft / "report.html")
