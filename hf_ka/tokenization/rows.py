"""Give a copy of the model the rows of its new vocabulary."""

import copy
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from hf_ka.errors import HfKaError
from hf_ka.tokenization.counterparts import Counterpart, Counterparts
from hf_ka.tokenization.request import Init
from hf_ka.tokenization.respelling import min_cost
from hf_ka.tokenization.tables import SOURCE_TABLE, TARGET_TABLE, PairSide, Table, TableEdit, move_id_settings

# ----------------------------------------------------------------------------------------------------------------------
# Start each new row from the rows of its counterparts, and keep it from taking their place in the old pairs.
# To the output layer, the row of the new `▁chien` looks much like that of `▁Hund`. Held back, it is a mean of old rows,
# whose logit never exceeds those of all its parts, so greedy search does not write it. Beam search would, so its bias
# is lowered too or, where the layer has none, the row is drawn towards the mean of all rows.

HALF_TRUST = 2  # a piece that occurred so often starts halfway between its spelling and its counterparts
BIAS_PENALTY = 4.0
SHRINKAGE = 0.7  # the part that is left of a row's distance from the mean of all rows


class Finish(Enum):
    """What is done to a weighted mean of old rows."""

    NONE = auto()
    SCALED = auto()  # to the mean length of its parts, which averaging has shortened
    LOWERED = auto()  # by the penalty; for a bias
    SHRUNK = auto()


def counterparts_in(by_role: Mapping[PairSide, Counterparts], roles: Collection[PairSide]) -> Counterparts:
    """For a tensor that serves these roles. A piece that has both gets a mixture, by how often it has each."""
    found: Counterparts = {}
    for role, counterparts in by_role.items():
        if role in roles:
            for piece, counterpart in counterparts.items():
                found[piece] = _mixture(found[piece], counterpart) if piece in found else counterpart
    return found


def _mixture(one: Counterpart, other: Counterpart) -> Counterpart:
    occurrences = one.occurrences + other.occurrences
    weights: dict[str, float] = {}
    for part in (one, other):
        for piece, weight in part.weights.items():
            weights[piece] = weights.get(piece, 0.0) + weight * part.occurrences / occurrences
    return Counterpart(weights, occurrences)


def mix_in(rows: torch.Tensor, ids: Mapping[str, int], counterparts: Counterparts, finish: Finish) -> None:
    """Move the new pieces' rows, which hold the means of their spellings, towards their counterparts."""
    if not counterparts:
        return
    exact_rows = rows.float().cpu()
    new_ids = [ids[piece] for piece in counterparts]

    aligned = _weighted_means(exact_rows, ids, counterparts.values())
    if finish == Finish.SCALED:
        lengths = _weighted_means(exact_rows.norm(dim=1, keepdim=True), ids, counterparts.values())
        aligned = torch.nn.functional.normalize(aligned, dim=1) * lengths

    occurrences = torch.tensor([[counterpart.occurrences] for counterpart in counterparts.values()])
    mixed = torch.lerp(exact_rows[new_ids], aligned, occurrences / (occurrences + HALF_TRUST))

    if finish == Finish.LOWERED:
        mixed -= BIAS_PENALTY
    elif finish == Finish.SHRUNK:
        used_ids = [index for index in ids.values() if index < len(rows)]
        mixed = torch.lerp(exact_rows[used_ids].mean(0), mixed, SHRINKAGE)
    rows[new_ids] = mixed.to(rows)


def _weighted_means(rows: torch.Tensor, ids: Mapping[str, int], counterparts: Collection[Counterpart]) -> torch.Tensor:
    old_ids: list[int] = []
    weights: list[float] = []
    starts = []
    for counterpart in counterparts:
        starts.append(len(old_ids))
        old_ids += [ids[piece] for piece in counterpart.weights]
        weights += counterpart.weights.values()

    return torch.nn.functional.embedding_bag(
        torch.tensor(old_ids),
        rows.contiguous(),
        torch.tensor(starts),
        mode="sum",
        per_sample_weights=torch.tensor(weights),
    )


# ----------------------------------------------------------------------------------------------------------------------
# Edit every tensor that has an entry for each piece.

STAND_INS = 4  # old rows that are averaged for a character which no old piece spells


@dataclass(frozen=True)
class RowInit:
    """What decides how the rows of new pieces start."""

    method: Init
    seed: int
    new_markers: Collection[str]  # the language tags and codes among the new pieces
    old_markers: Collection[str]  # those that the vocabulary had
    counterparts: Mapping[
        PairSide, Counterparts
    ]  # by role, the old pieces that new ones translate; empty unless aligned
    hold_back: bool  # whether aligned rows are kept from being written before they are trained


class _PieceTensor(NamedTuple):
    """One of the model's tensors that has an entry for each piece."""

    tensor: torch.Tensor
    role: PairSide  # whether it serves the sources or the targets
    axis: int = 0  # the one that the ids index

    @property
    def table(self) -> int:
        return SOURCE_TABLE if self.role == PairSide.SOURCE else TARGET_TABLE


def check_rows(model: PreTrainedModel, tables: Sequence[Table]) -> None:
    """Refuse a model whose rows cannot be edited, or are not this tokenizer's."""
    if hasattr(model, "peft_config"):
        raise HfKaError("This model has adapters, which a new vocabulary would break. Call merge_and_unload() first.")

    try:
        tensors = _piece_tensors(model)
    except AttributeError as error:
        raise HfKaError(
            f"A {type(model).__name__} lacks the embeddings of a translation model. "
            "Load an encoder-decoder, such as Marian or T5, with AutoModelForSeq2SeqLM."
        ) from error

    for entry in tensors:
        if not entry.tensor.is_floating_point() or entry.tensor.is_meta:
            raise HfKaError("The model's embeddings are quantised or offloaded. Load it whole, in floating point.")

        table = tables[entry.table]
        ordinary_ids = [index for piece, index in table.ids.items() if piece not in table.pinned]
        row_count = entry.tensor.shape[entry.axis]
        if row_count <= max(ordinary_ids, default=0):
            raise HfKaError(
                f"The tokenizer has {len(table.ids):,} pieces and the model {row_count:,} rows. "
                "Pass the tokenizer that the model was trained with."
            )

    shares_embeddings = model.get_encoder().embed_tokens.weight is model.get_decoder().embed_tokens.weight
    if len(tables) == 2 and shares_embeddings:
        raise HfKaError("The tokenizer has separate vocabularies and the model shared ones. Pass its own tokenizer.")


def attach_embeddings(model: PreTrainedModel, tables: Sequence[Table]) -> None:
    """Give each table the model's input embeddings of its pieces. A joint table gets the encoder's."""
    for table, stack in zip(tables, (model.get_encoder(), model.get_decoder()), strict=False):
        table.embeddings = stack.embed_tokens.weight.detach()


@torch.no_grad()
def remap_model(model: PreTrainedModel, edits: Sequence[TableEdit], init: RowInit) -> PreTrainedModel:
    """A copy of the model in which kept pieces keep their rows, and new pieces have new ones."""
    model = copy.deepcopy(model)
    spellings = [_spell_in_old_ids(edit, init) for edit in edits]

    # Editing the tensors in place keeps whatever is tied, and ties nothing: resize_token_embeddings goes by the config.
    for entry in {id(entry.tensor): entry for entry in _piece_tensors(model)}.values():
        tensor, _, axis = entry
        edit = edits[entry.table]
        if not spellings[entry.table]:
            continue

        by_piece = tensor.data.movedim(axis, 0)
        old_rows = by_piece.reshape(len(by_piece), -1)
        new_rows = _remap_rows(old_rows, edit, spellings[entry.table], init)

        counterparts = counterparts_in(init.counterparts, _roles_of(tensor, model))
        mix_in(new_rows, edit.new_ids, counterparts, _finish_of(tensor, model, init.hold_back))
        tensor.data = new_rows.reshape(-1, *by_piece.shape[1:]).movedim(0, axis).contiguous()
        tensor.grad = None

    _follow_moved_ids(model, edits[SOURCE_TABLE].moved_ids())
    return model


@torch.no_grad()
def without_dropped_rows(model: PreTrainedModel, edits: Sequence[TableEdit]) -> PreTrainedModel:
    """A copy of the model for tables that have only lost pieces. Spare rows stay, since converters count on them."""
    model = copy.deepcopy(model)
    for entry in {id(entry.tensor): entry for entry in _piece_tensors(model)}.values():
        tensor, _, axis = entry
        old_ids, rows = edits[entry.table].table.ids, tensor.shape[axis]
        kept = [old_ids[piece] for piece in edits[entry.table].new_ids if old_ids[piece] < rows]
        kept += range(max(old_ids.values()) + 1, rows)
        tensor.data = tensor.data.index_select(axis, torch.tensor(kept, device=tensor.device))
        tensor.grad = None

    _follow_moved_ids(model, edits[SOURCE_TABLE].moved_ids())
    return model


def has_output_bias(model: PreTrainedModel) -> bool:
    """Marian, BART and mBART have one. T5, M2M100 and NLLB do not."""
    return bool(_output_biases(model))


def _output_biases(model: PreTrainedModel) -> list[torch.Tensor]:
    biases = [getattr(model.get_output_embeddings(), "bias", None), getattr(model, "final_logits_bias", None)]
    return [bias for bias in biases if bias is not None]


def _roles_of(tensor: torch.Tensor, model: PreTrainedModel) -> set[PairSide]:
    """A tied tensor serves both. A bias goes with the output layer, so that the two are means of the same pieces."""
    if any(tensor is bias for bias in _output_biases(model)):
        tensor = model.get_output_embeddings().weight
    return {entry.role for entry in _piece_tensors(model) if entry.tensor is tensor}


def _finish_of(tensor: torch.Tensor, model: PreTrainedModel, hold_back: bool) -> Finish:
    if any(tensor is bias for bias in _output_biases(model)):
        return Finish.LOWERED if hold_back else Finish.NONE
    if hold_back and tensor is model.get_output_embeddings().weight:
        return Finish.NONE if has_output_bias(model) else Finish.SHRUNK
    return Finish.SCALED


def _piece_tensors(model: PreTrainedModel) -> list[_PieceTensor]:
    """The embeddings, the output layer and its biases. Tied tensors come more than once."""
    head = model.get_output_embeddings()
    tensors = [
        _PieceTensor(model.get_encoder().embed_tokens.weight, PairSide.SOURCE),
        _PieceTensor(model.get_decoder().embed_tokens.weight, PairSide.TARGET),
        _PieceTensor(head.weight, PairSide.TARGET),
    ]

    shared = getattr(model.base_model, "shared", None)
    if shared is not None:
        tensors.append(_PieceTensor(shared.weight, PairSide.SOURCE))
    if head.bias is not None:
        tensors.append(_PieceTensor(head.bias, PairSide.TARGET))
    if hasattr(model, "final_logits_bias"):
        tensors.append(_PieceTensor(model.final_logits_bias, PairSide.TARGET, axis=1))
    return tensors


def _spell_in_old_ids(edit: TableEdit, init: RowInit) -> dict[int, list[int]]:
    """For the id of each new piece, the old ids whose mean its row starts from.

    A mean's logit never exceeds those of all its parts, so no new piece wins an argmax until it has been trained.
    """
    table = edit.table
    ordinary = {piece: index for piece, index in table.ids.items() if piece not in table.pinned or len(piece) == 1}
    ordinary_ids = list(ordinary.values())
    marker_ids = [table.ids[marker] for marker in sorted(init.old_markers) if marker in table.ids]
    usable = {piece: index for piece, index in table.ids.items() if piece in ordinary or piece not in init.old_markers}

    def ids_of(part: str, stand_ins: Sequence[int]) -> list[int]:
        if part in usable:
            return [usable[part]] * STAND_INS  # so that every part has the same weight
        # The draw is the same wherever the character occurs, so pieces that share characters start out alike.
        return random.Random(f"{init.seed} {part}").choices(stand_ins, k=STAND_INS)

    spellings = {}
    for piece, new_id in edit.new_ids.items():
        if piece in table.ids:
            continue
        if piece in init.new_markers:
            spellings[new_id] = ids_of(piece, marker_ids or ordinary_ids)
        else:
            parts = min_cost(piece, usable)
            spellings[new_id] = [old_id for part in parts for old_id in ids_of(part, ordinary_ids)]
    return spellings


def _remap_rows(
    old_rows: torch.Tensor, edit: TableEdit, spellings: Mapping[int, list[int]], init: RowInit
) -> torch.Tensor:
    """One matrix with a row a piece, after the edit. Spare rows that no piece takes stay as they are."""
    moved = {old_id: new_id for old_id, new_id in edit.moved_ids().items() if old_id < len(old_rows)}
    added_ids = list(spellings)
    size = max(len(old_rows), max(added_ids) + 1, max(moved.values()) + 1)

    exact_rows = old_rows.detach().float().cpu()
    if init.method == Init.GAUSSIAN:
        added_rows = _gaussian_rows(exact_rows, edit.table, len(added_ids), init.seed)
    else:
        added_rows = _mean_rows(exact_rows, list(spellings.values()))

    new_rows = old_rows.new_zeros(size, old_rows.shape[1])
    new_rows[: len(old_rows)] = old_rows
    new_rows[list(moved.values())] = old_rows[list(moved)]
    new_rows[added_ids] = added_rows.to(old_rows)
    return new_rows


def _gaussian_rows(old_rows: torch.Tensor, table: Table, count: int, seed: int) -> torch.Tensor:
    """Random rows with the mean and spread of the rows that the table uses."""
    used_rows = old_rows[[index for index in table.ids.values() if index < len(old_rows)]]
    noise = torch.randn(count, old_rows.shape[1], generator=torch.Generator().manual_seed(seed))
    return used_rows.mean(0) + used_rows.std(0) * noise


def _mean_rows(old_rows: torch.Tensor, spellings: Sequence[list[int]]) -> torch.Tensor:
    """For each list of ids, the mean of their rows."""
    ids = torch.tensor(list(chain.from_iterable(spellings)))
    starts = torch.tensor([0, *accumulate(map(len, spellings[:-1]))])
    return torch.nn.functional.embedding_bag(ids, old_rows.contiguous(), starts, mode="mean")


def _follow_moved_ids(model: PreTrainedModel, moved_ids: Mapping[int, int]) -> None:
    """Bring the sizes and the ids that the layers and the configs record into line with the edited tensors."""
    move_id_settings(model, moved_ids)
    source = model.get_encoder().embed_tokens
    target = model.get_decoder().embed_tokens
    shared = getattr(model.base_model, "shared", source)
    for embedding in {source, target, shared}:
        embedding.num_embeddings = len(embedding.weight)
        embedding.padding_idx = moved_ids.get(embedding.padding_idx, embedding.padding_idx)

    head = model.get_output_embeddings()
    head.out_features = len(head.weight)

    model.config.vocab_size = source.num_embeddings
    if hasattr(model.config, "decoder_vocab_size"):
        model.config.decoder_vocab_size = target.num_embeddings
