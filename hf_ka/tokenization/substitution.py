"""Add languages to a model's vocabulary: the surgery from start to end."""

from collections.abc import Mapping
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.data import CorpusSource
from hf_ka.files import atomic, write_json
from hf_ka.history.history import FILENAME, History
from hf_ka.history.origin import EVS_FILE, carry, origin_of, surgery_history
from hf_ka.models.directions import declared_directions, record_direction
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer, save_model
from hf_ka.tokenization.added_languages import record_added_languages
from hf_ka.tokenization.counterparts import PieceAlignment, align_new_pieces
from hf_ka.tokenization.markers import (
    describe_marker,
    directions_to_record,
    new_directions,
    old_direction,
    old_markers,
    protect_prefixes,
)
from hf_ka.tokenization.measuring import expected_unchanged, measure, notes_on
from hf_ka.tokenization.planning import plan_tables
from hf_ka.tokenization.report import EVSReport
from hf_ka.tokenization.request import Init, SelectionSettings, Strategy, check_request
from hf_ka.tokenization.rows import RowInit, attach_embeddings, check_rows, remap_model
from hf_ka.tokenization.survey import survey_languages
from hf_ka.tokenization.tables import SOURCE_TABLE, assign_ids, read_tables
from hf_ka.tokenization.texts import Purpose, read_corpora
from hf_ka.tokenization.writing import write_tokenizer


def substitute_vocabulary(
    model: ModelSource,
    tokenizer: TokenizerSource | None = None,
    *,
    old: Mapping[str, CorpusSource] | None = None,
    new: Mapping[str, CorpusSource] | None = None,
    characters: Mapping[str, CorpusSource] | None = None,
    strategy: str = "guarded",
    max_swaps: int | None = None,
    new_vocab_size: int | None = None,
    init: str = "aligned",
    hold_back: bool = True,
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
        characters: Text of pairs that the model has, in the same form. The characters that it needs and the tokenizer
            lacks are added, and no longer pieces. With this, `new` may be left out.
        strategy: "guarded", "entropy" (the paper's rule), or one of its comparisons: "frequency", "adapted",
            "unadapted", "expansion", "oracle".
        max_swaps: The most pieces to add. Without it, "guarded" stops before old sentences change too often.
        new_vocab_size: The size of the vocabulary trained on the new languages, from which pieces are chosen.
        init: A new row starts from the old pieces that it translates in the parallel text ("aligned"), as the mean of
            those that spell it ("spelling"), or at random ("gaussian").
        hold_back: Keep the model from writing aligned pieces before they are trained. Without this, the old pairs
            are worse until training has taught the model when to write which.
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
    check_request(old, new, strategy, max_swaps, new_vocab_size, init, output_dir, language_codes, characters)
    settings = SelectionSettings(Strategy(strategy), max_swaps, new_vocab_size)
    old = old or {}
    new = new or {}

    # Read the vocabulary.
    old_model, old_tokenizer = model_and_tokenizer(model, tokenizer)
    tables = read_tables(old_model, old_tokenizer)
    check_rows(old_model, tables)
    attach_embeddings(old_model, tables)

    # Read the corpora, and see which of their languages the model has.
    config = old_model.config
    given_directions = [old_direction(config, old_tokenizer, pair) for pair in old]
    own_directions = declared_directions(config, old_tokenizer)
    old_directions = given_directions + own_directions
    sources = {Purpose.OLD: old, Purpose.CHARACTERS: characters or {}, Purpose.NEW: new}
    corpora = read_corpora(sources, set_aside=settings.strategy == Strategy.GUARDED)
    survey = survey_languages(corpora, tables, old_tokenizer, old_directions, settings.strategy, seed)

    # Decide how the new pairs will be selected.
    added_directions, new_markers = new_directions(
        config, old_tokenizer, old_directions, new, language_codes or {}, survey.unspelled_targets
    )
    protect_prefixes(tables[SOURCE_TABLE], config, old_tokenizer, old_directions + added_directions)
    survey.require_prefixes(added_directions, tables[SOURCE_TABLE])

    # Choose the pieces, and build a tokenizer that has them.
    plans = plan_tables(tables, survey.texts, new_markers, survey.unsampled, settings)
    edits = [assign_ids(table, plan, old_tokenizer) for table, plan in zip(tables, plans, strict=True)]
    new_tokenizer = write_tokenizer(old_tokenizer, edits, new_markers)
    record_added_languages(new_tokenizer, survey.added_earlier, survey.texts, edits)

    # Build a model that has their rows.
    alignment = align_new_pieces(survey.texts, survey.known, edits, seed) if init == Init.ALIGNED else PieceAlignment()
    row_init = RowInit(Init(init), seed, new_markers, old_markers(old_tokenizer), alignment.by_role, hold_back)
    new_model = remap_model(old_model, edits, row_init)
    for direction in directions_to_record(given_directions, own_directions, added_directions):
        record_direction(new_model.config, direction)
    _rename(new_model, new_tokenizer, str(output_dir or ""))

    measurements = [measure(text, old_tokenizer, new_tokenizer) for text in survey.texts]
    languages = [measurement.figures for measurement in measurements]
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
        expected_unchanged=expected_unchanged(plans, languages) if survey.has_old_text else None,
        markers={pair: describe_marker(direction) for pair, direction in zip(new, added_directions, strict=True)},
        languages=languages,
        notes=notes_on(survey, alignment, measurements, settings.strategy, hold_back=hold_back),
        origins=alignment.sample,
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


def _save(
    folder: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, report: EVSReport, history: History
) -> None:
    """Write the whole folder, or nothing."""
    with atomic(folder.expanduser().resolve()) as draft:
        save_model(model, tokenizer, draft)
        write_json(draft / EVS_FILE, report.to_dict())
        history.save(draft / FILENAME)
        report.write_html(draft / "report.html")
