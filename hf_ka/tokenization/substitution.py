"""Add languages to a model's vocabulary: the surgery from start to end."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_ka.data import load_parallel
from hf_ka.errors import HfKaError
from hf_ka.files import atomic, write_json
from hf_ka.history.history import FILENAME
from hf_ka.history.origin import EVS_FILE, carry, origin_of, surgery_history
from hf_ka.languages import same_language, split_pair
from hf_ka.models.directions import Direction, declared_directions, is_marian, record_direction, resolve_direction
from hf_ka.models.loading import model_and_tokenizer, save_model
from hf_ka.tokenization.markers import new_directions, old_markers
from hf_ka.tokenization.measuring import measure
from hf_ka.tokenization.report import EVSReport
from hf_ka.tokenization.request import check_request
from hf_ka.tokenization.rows import check_rows, remap_model
from hf_ka.tokenization.strategies import make_plan, required_pieces
from hf_ka.tokenization.texts import Text, gather_texts
from hf_ka.tokenization.vocabulary import Plan, Table, read_tables, renumber
from hf_ka.tokenization.writers import write_tokenizer

logger = logging.getLogger(__name__)
_POSITIONS = {"source": [0], "target": [1], "both": [0, 1]}


def substitute_vocabulary(
    model: Any,
    tokenizer: Any = None,
    *,
    old: Mapping[str, Any] | None = None,
    new: Mapping[str, Any],
    strategy: str = "guarded",
    max_swaps: int | None = None,
    new_vocab_size: int | None = None,
    init: str = "spelling",
    language_codes: Mapping[str, str] | None = None,
    output_dir: str | Path | None = None,
    seed: int = 0,
) -> tuple[Any, Any, EVSReport]:
    """Swap pieces that the old languages hardly use for pieces of new ones (Huang et al. 2022).

    Returns a new model, a new stock tokenizer and a report; the caller's are left as they were. The model still has to
    be trained on the new pairs.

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
    """
    check_request(old, new, strategy, max_swaps, new_vocab_size, init, output_dir)
    base_model = str(model if isinstance(model, str | Path) else getattr(model, "name_or_path", ""))
    model, tokenizer = model_and_tokenizer(model, tokenizer)
    tables = read_tables(model, tokenizer)
    check_rows(model, tables)
    for table, stack in zip(tables, (model.get_encoder(), model.get_decoder()), strict=False):
        table.embeddings = stack.embed_tokens.weight.detach()
    old = old or {}
    given = [resolve_direction(model.config, tokenizer, *split_pair(pair)) for pair in old]
    known = [*given, *declared_directions(model.config, tokenizer)]
    directions, tags = new_directions(model.config, tokenizer, known, new, language_codes or {})
    _protect_prefixes(tables[0], model.config, tokenizer, known + directions)
    texts, unsampled = _read_texts(tables, old, new, known, bool(old_markers(tokenizer)), seed)
    plans = _plan(tables, texts, tags, strategy, max_swaps, new_vocab_size, unsampled)
    numberings = [renumber(table, plan, tokenizer) for table, plan in zip(tables, plans, strict=True)]
    new_tokenizer = write_tokenizer(tokenizer, tables, plans, numberings, [] if is_marian(tokenizer) else tags)
    new_model = remap_model(model, tables, numberings, tags, old_markers(tokenizer), init, seed)
    for direction in given + directions:
        record_direction(new_model.config, direction)
    # The old name would lead to the old tokenizer.
    new_model.name_or_path = new_model.config.name_or_path = new_tokenizer.name_or_path = str(output_dir or "")

    size, evicted = sum(len(table.ids) for table in tables), sum(len(plan.evicted) for plan in plans)
    estimates = [plan.expected_unchanged for plan in plans if plan.expected_unchanged is not None]
    report = EVSReport(
        base_model=base_model,
        strategy=strategy,
        init=init,
        seed=seed,
        old_pairs=list(old),
        new_pairs=list(new),
        size_before=size,
        size_after=sum(map(len, numberings)),
        kept=size - evicted,
        evicted=evicted,
        added=sum(len(plan.added) for plan in plans),
        overlap=1 - evicted / size,
        expected_unchanged=sum(estimates) / len(estimates) if estimates else None,
        markers={pair: _marker(direction) for pair, direction in zip(new, directions, strict=True)},
        languages=[measure(text, tokenizer, new_tokenizer) for text in texts],
        notes=_notes(bool(old), texts, strategy),
    )
    carry(new_model, history := surgery_history(origin_of(model), report.to_dict()))
    if output_dir is not None:
        with atomic(Path(output_dir).expanduser().resolve()) as draft:
            save_model(new_model, new_tokenizer, draft)
            write_json(draft / EVS_FILE, report.to_dict())
            history.save(draft / FILENAME)
            report.write_html(draft / "report.html")
    return new_model, new_tokenizer, report


def _protect_prefixes(table: Table, config: Any, tokenizer: Any, directions: Sequence[Direction]) -> None:
    """No corpus holds the prefixes, yet every sentence depends on them."""
    tasks = (getattr(config, "task_specific_params", None) or {}).values()
    prefixes = {*(direction.prefix for direction in directions), *(task.get("prefix", "") for task in tasks)}
    table.prefixes = tuple(sorted(prefix for prefix in prefixes if not prefix.startswith(">>")))
    table.pinned.update(
        piece for prefix in table.prefixes for piece in tokenizer.tokenize(prefix) if piece in table.ids
    )


def _read_texts(
    tables: Sequence[Table],
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    known: Sequence[Direction],
    tagged: bool,
    seed: int,
) -> tuple[list[Text], set[str]]:
    """The texts, and the sides that have old languages of which there is no text."""
    segmenters = {side: segmenter for table in tables for side, segmenter in table.segmenters.items()}
    # A model that names no language at all is taken to know English.
    pairs = [(d.source_lang, d.target_lang) for d in known] or [("en", "en")]
    spoken = {side: [pair[position] for pair in pairs for position in _POSITIONS[side]] for side in segmenters}
    corpora = {pair: load_parallel(source, *split_pair(pair)) for pair, source in {**old, **new}.items()}
    texts = gather_texts(
        {pair: corpora[pair] for pair in old},
        {pair: corpora[pair] for pair in new},
        segmenters,
        lambda language, side: any(same_language(language, other) for other in spoken[side]),
    )
    for text in texts:
        text.scan(segmenters[text.side], seed)
        if not any(segmenters[text.side].words(line) for line in text.sample):
            raise HfKaError(f"The corpus of {text.columns[0][1]} is empty in {text.language}. Give one with text.")
    unsampled = {
        side
        for side, languages in spoken.items()
        for language in languages
        if tagged or not old or not any(t.side == side and same_language(t.language, language) for t in texts)
    }
    return texts, unsampled


def _plan(
    tables: Sequence[Table],
    texts: Sequence[Text],
    tags: Sequence[str],
    strategy: str,
    budget: int | None,
    size: int | None,
    unsampled: set[str],
) -> list[Plan]:
    shares = [[text for text in texts if text.side in table.segmenters] for table in tables]
    required = [required_pieces(tables[i], shares[i], [] if i else tags, strategy) for i in range(len(tables))]
    needed = sum(map(len, required))
    if budget is not None and budget < needed:
        raise HfKaError(
            f"max_swaps is {budget:,}, and the new languages need {needed:,} rows for their characters and tags alone. "
            f"Raise it to {needed:,} or more."
        )
    logger.info("Choosing pieces for %s", ", ".join(text.language for text in texts if text.is_new) or "the new pairs")
    languages = max(sum(text.is_new for text in texts), 1)
    plans = []
    for table, own, pieces in zip(tables, shares, required, strict=True):
        # Two tables share what is left of the budget by their numbers of new languages.
        limit = budget and len(pieces) + (budget - needed) * sum(text.is_new for text in own) // languages
        plans.append(make_plan(table, own, pieces, strategy, limit, size, unsampled))
    return plans


def _marker(direction: Direction) -> str:
    if direction.target_code:
        return f"src_lang={direction.source_code}, tgt_lang={direction.target_code}"
    return direction.prefix


def _notes(has_old: bool, texts: Sequence[Text], strategy: str) -> list[str]:
    notes = []
    if not has_old and strategy != "expansion":
        notes.append("No old pair was given, so the tokenizer's own scores decided which pieces to evict.")
    if not any(text.is_new for text in texts):
        notes.append("The model has every language of the new pairs already, so none needed pieces.")
    return notes
