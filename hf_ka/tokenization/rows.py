"""Give a copy of the model the rows of its new vocabulary."""

import copy
import random
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import Any

import torch

from hf_ka.errors import HfKaError
from hf_ka.tokenization.respelling import min_cost
from hf_ka.tokenization.vocabulary import Table, id_settings

INITS = ("spelling", "gaussian")
STAND_INS = 4  # old rows that are blended for a character which no old piece spells


def _tensors(model: Any) -> Iterator[tuple[torch.Tensor, int, int]]:
    """(tensor, its table: 0 for source and -1 for target, its axis of ids). Tied tensors come more than once."""
    head = model.get_output_embeddings()
    yield model.get_encoder().embed_tokens.weight, 0, 0
    yield model.get_decoder().embed_tokens.weight, -1, 0
    yield head.weight, -1, 0
    if (shared := getattr(model.base_model, "shared", None)) is not None:
        yield shared.weight, 0, 0
    if head.bias is not None:
        yield head.bias, -1, 0
    if hasattr(model, "final_logits_bias"):
        yield model.final_logits_bias, -1, 1


def check_rows(model: Any, tables: Sequence[Table]) -> None:
    """Refuse a model whose rows cannot be edited, or are not this tokenizer's."""
    if hasattr(model, "peft_config"):
        raise HfKaError("This model has adapters, which a new vocabulary would break. Call merge_and_unload() first.")
    try:
        tensors = list(_tensors(model))
    except AttributeError as error:
        raise HfKaError(
            f"A {type(model).__name__} lacks the embeddings of a translation model. "
            "Load an encoder-decoder, such as Marian or T5, with AutoModelForSeq2SeqLM."
        ) from error
    for tensor, table, axis in tensors:
        if not tensor.is_floating_point() or tensor.is_meta:
            raise HfKaError("The model's embeddings are quantised or offloaded. Load it whole, in floating point.")
        ordinary = [index for piece, index in tables[table].ids.items() if piece not in tables[table].pinned]
        if tensor.shape[axis] <= max(ordinary, default=0):
            raise HfKaError(
                f"The tokenizer has {len(tables[table].ids):,} pieces and the model {tensor.shape[axis]:,} rows. "
                "Pass the tokenizer that the model was trained with."
            )
    if len(tables) == 2 and tensors[0][0] is tensors[1][0]:
        raise HfKaError("The tokenizer has separate vocabularies and the model shared ones. Pass its own tokenizer.")


def _recipes(
    table: Table, added: Sequence[str], tags: Collection[str], peers: Collection[str], seed: int
) -> list[list[int]]:
    """For each new piece, the old ids whose mean it starts from.

    A mean's logit never exceeds its parts', so no new piece wins an argmax until it has been trained.
    """
    ordinary = {piece: index for piece, index in table.ids.items() if piece not in table.pinned or len(piece) == 1}
    ids = list(ordinary.values())
    old_tags = [table.ids[tag] for tag in sorted(peers) if tag in table.ids]
    spellers = {piece: index for piece, index in table.ids.items() if piece in ordinary or piece not in peers}

    def rows_of(part: str, pool: Sequence[int]) -> list[int]:
        if part in spellers:
            return [spellers[part]] * STAND_INS
        # The same draw wherever the character occurs, so pieces that share characters start out alike.
        return random.Random(f"{seed} {part}").choices(pool, k=STAND_INS)

    return [
        rows_of(piece, old_tags or ids)
        if piece in tags
        else [i for p in min_cost(piece, spellers) for i in rows_of(p, ids)]
        for piece in added
    ]


def _new_rows(old: torch.Tensor, table: Table, recipes: list[list[int]], init: str, seed: int) -> torch.Tensor:
    old = old.detach().float().cpu()
    if init == "gaussian":
        used = old[[index for index in table.ids.values() if index < len(old)]]
        noise = torch.randn(len(recipes), old.shape[1], generator=torch.Generator().manual_seed(seed))
        return used.mean(0) + used.std(0) * noise
    flat = torch.tensor([index for recipe in recipes for index in recipe])
    starts = torch.tensor([0, *accumulate(map(len, recipes[:-1]))])
    return torch.nn.functional.embedding_bag(flat, old.contiguous(), starts, mode="mean")


@torch.no_grad()
def remap_model(
    model: Any,
    tables: Sequence[Table],
    numberings: Sequence[dict[str, int]],
    tags: Collection[str],
    peers: Collection[str],
    init: str,
    seed: int,
) -> Any:
    """`tags` are the new language markers among the pieces, and `peers` the old ones."""
    model = copy.deepcopy(model)
    added = [[piece for piece in ids if piece not in table.ids] for table, ids in zip(tables, numberings, strict=True)]
    recipes = [_recipes(table, pieces, tags, peers, seed) for table, pieces in zip(tables, added, strict=True)]
    # Editing the tensors in place keeps whatever is tied, and ties nothing: resize_token_embeddings goes by the config.
    for tensor, which, axis in {id(found[0]): found for found in _tensors(model)}.values():
        table, ids = tables[which], numberings[which]
        if not added[which]:
            continue
        old = tensor.data.movedim(axis, 0).reshape(tensor.shape[axis], -1)
        kept = [(index, ids[piece]) for piece, index in table.ids.items() if piece in ids and index < len(old)]
        fresh = [ids[piece] for piece in added[which]]
        new = old.new_zeros(max(len(old), max(fresh) + 1, max(after for _, after in kept) + 1), old.shape[1])
        new[: len(old)] = old
        new[[after for _, after in kept]] = old[[before for before, _ in kept]]
        new[fresh] = _new_rows(old, table, recipes[which], init, seed).to(old)
        tensor.data = new.reshape(-1, *tensor.movedim(axis, 0).shape[1:]).movedim(0, axis).contiguous()
        tensor.grad = None
    moved = {index: numberings[0][piece] for piece, index in tables[0].ids.items() if piece in numberings[0]}
    _update_settings(model, moved)
    return model


def _follow(value: Any, moved: dict[int, int]) -> Any:
    if isinstance(value, dict):
        return {_follow(key, moved): item for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_follow(item, moved) for item in value)
    return moved.get(value, value) if isinstance(value, int) else value


def _update_settings(model: Any, moved: dict[int, int]) -> None:
    for config, name, value in id_settings(model):
        setattr(config, name, _follow(value, moved))
    source, target, head = (
        model.get_encoder().embed_tokens,
        model.get_decoder().embed_tokens,
        model.get_output_embeddings(),
    )
    for embedding in {source, target, getattr(model.base_model, "shared", source)}:
        embedding.num_embeddings = len(embedding.weight)
        embedding.padding_idx = _follow(embedding.padding_idx, moved)
    head.out_features = len(head.weight)
    model.config.vocab_size = source.num_embeddings
    if hasattr(model.config, "decoder_vocab_size"):
        model.config.decoder_vocab_size = target.num_embeddings
