"""Give a copy of the model the rows of its new vocabulary."""

import copy
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from transformers import PreTrainedModel

from hf_ka.errors import HfKaError
from hf_ka.tokenization.request import Init
from hf_ka.tokenization.respelling import min_cost
from hf_ka.tokenization.vocabulary.id_settings import move_id_settings
from hf_ka.tokenization.vocabulary.plan import TableEdit
from hf_ka.tokenization.vocabulary.tables import SOURCE_TABLE, TARGET_TABLE, Table

STAND_INS = 4  # old rows that are averaged for a character which no old piece spells


@dataclass(frozen=True)
class RowInit:
    """What decides how the rows of new pieces start."""

    method: Init
    seed: int
    new_markers: Collection[str]  # the language tags and codes among the new pieces
    old_markers: Collection[str]  # those that the vocabulary had


class _PieceTensor(NamedTuple):
    """One of the model's tensors that has an entry for each piece."""

    tensor: torch.Tensor
    table: int  # SOURCE_TABLE or TARGET_TABLE
    axis: int = 0  # the one that the ids index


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

    for tensor, table_index, axis in tensors:
        if not tensor.is_floating_point() or tensor.is_meta:
            raise HfKaError("The model's embeddings are quantised or offloaded. Load it whole, in floating point.")

        table = tables[table_index]
        ordinary_ids = [index for piece, index in table.ids.items() if piece not in table.pinned]
        if tensor.shape[axis] <= max(ordinary_ids, default=0):
            raise HfKaError(
                f"The tokenizer has {len(table.ids):,} pieces and the model {tensor.shape[axis]:,} rows. "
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
    distinct_tensors = {id(entry.tensor): entry for entry in _piece_tensors(model)}
    for tensor, table_index, axis in distinct_tensors.values():
        if not spellings[table_index]:
            continue
        by_piece = tensor.data.movedim(axis, 0)
        old_rows = by_piece.reshape(len(by_piece), -1)
        new_rows = _remap_rows(old_rows, edits[table_index], spellings[table_index], init)
        tensor.data = new_rows.reshape(-1, *by_piece.shape[1:]).movedim(0, axis).contiguous()
        tensor.grad = None

    moved_ids = edits[SOURCE_TABLE].moved_ids()
    move_id_settings(model, moved_ids)
    _update_layers(model, moved_ids)
    return model


def _piece_tensors(model: PreTrainedModel) -> list[_PieceTensor]:
    """The embeddings, the output layer and its biases. Tied tensors come more than once."""
    head = model.get_output_embeddings()
    tensors = [
        _PieceTensor(model.get_encoder().embed_tokens.weight, SOURCE_TABLE),
        _PieceTensor(model.get_decoder().embed_tokens.weight, TARGET_TABLE),
        _PieceTensor(head.weight, TARGET_TABLE),
    ]

    shared = getattr(model.base_model, "shared", None)
    if shared is not None:
        tensors.append(_PieceTensor(shared.weight, SOURCE_TABLE))
    if head.bias is not None:
        tensors.append(_PieceTensor(head.bias, TARGET_TABLE))
    if hasattr(model, "final_logits_bias"):
        tensors.append(_PieceTensor(model.final_logits_bias, TARGET_TABLE, axis=1))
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


def _update_layers(model: PreTrainedModel, moved_ids: Mapping[int, int]) -> None:
    """Bring the sizes and padding ids that the layers and the config record into line with the edited tensors."""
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
