"""Output layers, applied to a chunk of hidden states at a time in reused buffers."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

# The least probability that is divided by, or whose logarithm is taken.
TINY = 1e-30
# The logit of a token that has no probability. It is finite, so that 0 * log(0) stays a number.
IMPOSSIBLE = -1e4


class Buffers:
    """Named float32 scratch matrices. Allocating one per chunk costs more than most of the arithmetic on it."""

    def __init__(self) -> None:
        self._memory: dict[str, Tensor] = {}

    def take(self, name: str, rows: int, columns: int, device: torch.device) -> Tensor:
        """An uninitialised matrix. It shares its memory with the last one that was taken under this name."""
        size = rows * columns
        memory = self._memory.get(name)
        if memory is None or len(memory) < size or memory.device != device:
            memory = torch.empty(size, dtype=torch.float32, device=device)
            self._memory[name] = memory
        return memory[:size].view(rows, columns)


def chunk_rows(columns: int, device: torch.device, dense: bool) -> int:
    """The number of tokens in a chunk: enough for efficient matrix products, while the buffers stay small."""
    on_cpu = device.type == "cpu"
    most_elements = 2**25 if on_cpu else 2**26
    most_rows = 512 if on_cpu else 8192
    if dense:  # such targets need twice the buffers, and the first touch of each is slow
        most_elements //= 2
        most_rows //= 2

    return max(32, min(most_elements // columns, most_rows))


class Reader(Protocol):
    """Turns a model's states into log-probabilities over the student's vocabulary, or over buckets of it."""

    @property
    def columns(self) -> int:
        """The number of outcomes in each distribution."""

    def log_probs(self, states: Tensor, contexts: Tensor | None, out: Tensor, buffers: Buffers) -> Tensor:
        """Write a distribution for each state into `out`, and return it. Only `BucketHead` reads `contexts`."""


@dataclass(frozen=True)
class Head:
    """A linear output layer. `weight` has a row for each token of the vocabulary."""

    weight: Tensor
    bias: Tensor | None = None

    @property
    def columns(self) -> int:
        return len(self.weight)

    @property
    def width(self) -> int:
        """The size of a hidden state."""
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
        """The head whose row i is this one's `rows[i]`. Where that is -1, the row has no probability."""
        rows = rows.to(self.weight.device)
        missing = rows < 0
        taken = rows.clamp(min=0)

        bias = torch.zeros(len(rows), device=rows.device) if self.bias is None else self.bias[taken].float()
        weight = self.weight[taken].masked_fill(missing[:, None], 0)
        return Head(weight, bias.masked_fill(missing, IMPOSSIBLE))


@dataclass(frozen=True)
class Logits:
    """Stands in for the head of a model that shows only its logits. The logits serve as its states."""

    width: int
    rows: Tensor | None = None  # as in `Head.reordered`

    @property
    def columns(self) -> int:
        return self.width if self.rows is None else len(self.rows)

    def log_probs(self, states: Tensor, contexts: Tensor | None, out: Tensor, buffers: Buffers) -> Tensor:
        if self.rows is not None:
            rows = self.rows.to(states.device)
            states = states[:, rows.clamp(min=0)].masked_fill(rows < 0, IMPOSSIBLE)
        return torch.log_softmax(states, 1, out=out)

    def reordered(self, rows: Tensor) -> "Logits":
        return Logits(self.width, rows)


def sum_into_buckets(probs: Tensor, buckets: Tensor, out: Tensor) -> Tensor:
    """Add each column of `probs` to its bucket's column of `out`, which starts from zero."""
    return out.zero_().scatter_add_(1, buckets.expand(len(probs), -1), probs)


@dataclass(frozen=True)
class BucketHead:
    """The head of a teacher with another vocabulary, summed into the buckets that it shares with the student.

    A student's token may begin inside one of the teacher's, and its context says where. Context 0 is the start of a
    teacher's token. Context c > 0 lies inside one, and only the pieces that continue what has been written count:
    `pieces[offsets[c]:offsets[c + 1]]`. Each goes into the bucket of what is left of it, given by `piece_buckets`.
    """

    head: Reader
    buckets: Tensor  # the bucket of each of the teacher's pieces, in context 0
    columns: int  # the number of buckets
    offsets: Tensor
    pieces: Tensor
    piece_buckets: Tensor

    def log_probs(self, states: Tensor, contexts: Tensor | None, out: Tensor, buffers: Buffers) -> Tensor:
        scratch = buffers.take("foreign", len(states), self.head.columns, out.device)
        probs = self.head.log_probs(states, None, scratch, buffers).exp_()

        sum_into_buckets(probs, self.buckets, out)
        if contexts is not None:
            self._redo_inner_contexts(probs, contexts, out)

        totals = out.sum(1, keepdim=True).clamp_(min=TINY)
        return out.div_(totals).clamp_(min=TINY).log_()

    def _redo_inner_contexts(self, probs: Tensor, contexts: Tensor, out: Tensor) -> None:
        """Replace the rows of `out` that lie inside a teacher's token with sums over the pieces that continue it."""
        starts = self.offsets[contexts]
        counts = self.offsets[contexts + 1] - starts

        # For each continuing piece of each row: that row, and the piece's place in `self.pieces`.
        rows = torch.repeat_interleave(counts)
        entries = torch.arange(len(rows), device=rows.device) + (starts - counts.cumsum(0) + counts)[rows]

        out *= (contexts == 0)[:, None]
        out.index_put_((rows, self.piece_buckets[entries]), probs[rows, self.pieces[entries]], accumulate=True)
