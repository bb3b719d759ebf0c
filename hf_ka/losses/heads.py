"""Output layers, applied to a chunk of hidden states at a time in reused buffers."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

TINY = 1e-30


class Buffers:
    """Named float32 scratch matrices. Allocating one per chunk costs more than most of the arithmetic on it."""

    def __init__(self) -> None:
        self._held: dict[str, Tensor] = {}

    def take(self, name: str, rows: int, columns: int, device: torch.device) -> Tensor:
        held = self._held.get(name)
        if held is None or len(held) < rows * columns or held.device != device:
            held = self._held[name] = torch.empty(rows * columns, dtype=torch.float32, device=device)
        return held[: rows * columns].view(rows, columns)


def chunk_rows(columns: int, device: torch.device, dense: bool) -> int:
    """Tokens a chunk: enough for efficient matrix products. Dense targets need twice the buffers."""
    elements = 2**25 if device.type == "cpu" else 2**27
    return max(32, min(elements // (2 if dense else 1) // columns, 512 if device.type == "cpu" else 8192))


class Reader(Protocol):
    """Turns a model's states into log-probabilities over the student's rows, or over buckets of them."""

    @property
    def columns(self) -> int: ...

    def log_probs(self, states: Tensor, contexts: Tensor | None, out: Tensor, buffers: Buffers) -> Tensor: ...


@dataclass(frozen=True)
class Head:
    weight: Tensor
    bias: Tensor | None = None

    @property
    def columns(self) -> int:
        return len(self.weight)

    @property
    def width(self) -> int:
        return self.weight.shape[1]

    def log_probs(self, states: Tensor, contexts: Tensor | None, out: Tensor, buffers: Buffers) -> Tensor:
        states = states.to(self.weight.dtype)
        if self.weight.dtype == out.dtype:
            torch.mm(states, self.weight.T, out=out)
        else:
            out.copy_(states @ self.weight.T)
        if self.bias is not None:
            out += self.bias
        return torch.log_softmax(out, 1, out=out)

    def reordered(self, rows: Tensor) -> "Head":
        """The head whose row i is this one's `rows[i]`; where that is -1, a row of no probability."""
        rows = rows.to(self.weight.device)
        missing, taken = rows < 0, rows.clamp(min=0)
        bias = torch.zeros(len(rows), device=rows.device) if self.bias is None else self.bias[taken].float()
        return Head(self.weight[taken].masked_fill(missing[:, None], 0), bias.masked_fill(missing, -1e4))


@dataclass(frozen=True)
class Logits:
    """In place of a head, for a model that shows only its logits: they are its states."""

    width: int
    rows: Tensor | None = None

    @property
    def columns(self) -> int:
        return self.width if self.rows is None else len(self.rows)

    def log_probs(self, states: Tensor, contexts: Tensor | None, out: Tensor, buffers: Buffers) -> Tensor:
        if self.rows is not None:
            rows = self.rows.to(states.device)
            states = states[:, rows.clamp(min=0)].masked_fill(rows < 0, -1e4)
        return torch.log_softmax(states, 1, out=out)

    def reordered(self, rows: Tensor) -> "Logits":
        return Logits(self.width, rows)


def sum_into_buckets(probs: Tensor, buckets: Tensor, out: Tensor) -> Tensor:
    return out.zero_().scatter_add_(1, buckets.expand(len(probs), -1), probs)


@dataclass(frozen=True)
class BucketHead:
    """A foreign teacher's head, summed into the buckets that it shares with the student.

    Context 0 is the start of a teacher's token. Context c > 0 lies inside one, and only the pieces that continue
    what has been written count: `pieces[offsets[c]:offsets[c + 1]]`, in the buckets of what is left of them.
    """

    head: Reader
    buckets: Tensor
    columns: int
    offsets: Tensor
    pieces: Tensor
    piece_buckets: Tensor

    def log_probs(self, states: Tensor, contexts: Tensor | None, out: Tensor, buffers: Buffers) -> Tensor:
        whole = buffers.take("foreign", len(states), self.head.columns, out.device)
        probs = self.head.log_probs(states, None, whole, buffers).exp_()
        sum_into_buckets(probs, self.buckets, out)
        if contexts is not None:
            starts = self.offsets[contexts]
            counts = self.offsets[contexts + 1] - starts
            rows = torch.repeat_interleave(counts)
            entries = torch.arange(len(rows), device=rows.device) + (starts - counts.cumsum(0) + counts)[rows]
            out *= (contexts == 0)[:, None]
            out.index_put_((rows, self.piece_buckets[entries]), probs[rows, self.pieces[entries]], accumulate=True)
        return out.div_(out.sum(1, keepdim=True).clamp_(min=TINY)).clamp_(min=TINY).log_()
