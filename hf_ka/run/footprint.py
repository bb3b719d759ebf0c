"""How much GPU memory a run needs, and the settings with which it fits.

The model's own code runs on fake tensors, which have shapes and no values, and the bytes that are alive are counted.
So nothing is allocated, and no GPU is needed. docs/performance.md sets the estimate beside real memory.
"""

import copy
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForSeq2SeqLM, PretrainedConfig, PreTrainedModel

from hf_ka.corpus.batching import default_budget
from hf_ka.corpus.corpus import Corpus
from hf_ka.evaluation.forcing import FORCED_TOKENS
from hf_ka.losses.chunked import Guidance, chunked_loss
from hf_ka.losses.heads import chunk_rows
from hf_ka.losses.targets import Compact
from hf_ka.losses.weights import Weights
from hf_ka.models.codec import max_positions
from hf_ka.models.loading import freeze_positions
from hf_ka.models.memory import decoding_tokens, gpu_bytes
from hf_ka.models.states import final_states, output_head
from hf_ka.soft_targets.probe import PROBED_TOKENS
from hf_ka.soft_targets.store import FILL_TOKENS_ON_GPU
from hf_ka.trainers.adapters import with_adapters
from hf_ka.trainers.arguments import KATrainingArguments

if TYPE_CHECKING:
    from peft import PeftConfig

GIB = 2**30
REPLAYED_AT_ONCE = 256  # tokens, in a training that needs checkpointing: replay runs in eval mode, which has none
_USABLE_SHARE = 0.87  # of a GPU. CUDA itself and the gaps between tensors take the rest
_FEWEST_TOKENS_AT_ONCE = 128
_FEWEST_WITHOUT_CHECKPOINTING = 1024  # smaller parts waste more time than checkpointing does
_STORED_TOKENS = 30  # of each distribution

# A large model's pass takes seconds to fake, and each training of a run asks for the same ones.
_known_peaks: dict[str, tuple[int, int]] = {}


@dataclass(frozen=True)
class Gpu:
    name: str
    total_bytes: int
    has_bf16: bool

    @classmethod
    def of(cls, device: torch.device) -> "Gpu | None":
        total = gpu_bytes(device)
        if total is None:
            return None
        return cls(torch.cuda.get_device_name(device), total, torch.cuda.get_device_capability(device) >= (8, 0))


COLAB_T4 = Gpu("Colab's T4", int(14.6 * GIB), has_bf16=False)


@dataclass(frozen=True)
class Workload:
    config: PretrainedConfig
    batch_tokens: int
    length: int  # of a long sentence, in tokens
    lora: "int | PeftConfig | None" = None

    @classmethod
    def of(cls, corpus: Corpus, args: KATrainingArguments, lora: "int | PeftConfig | None") -> "Workload":
        length = int(np.percentile(np.maximum(corpus.sources.lengths, corpus.labels.lengths), 90))
        budget = args.max_tokens or default_budget(int(corpus.labels.lengths.sum()))
        tokens = (args.per_device_train_batch_size or 0) * length or budget
        return cls(corpus.parts[0].codec.config, tokens, length, lora)


@dataclass(frozen=True)
class Fit:
    """How a training runs on a GPU. Only the precision changes its result."""

    precision: torch.dtype
    tokens_at_once: int
    is_split: bool  # whether that is less than a batch
    checkpointing: bool
    peak_bytes: int
    optimiser_bytes: int

    def __str__(self) -> str:
        checkpointing = ", with activation checkpointing" if self.checkpointing else ""
        return f"{str(self.precision).removeprefix('torch.')}, {self.tokens_at_once:,} tokens at once{checkpointing}"


def is_precision_given(args: KATrainingArguments) -> bool:
    return args.mixed_precision != "no" or args.is_given("fp16") or args.is_given("bf16")


def precision_for(config: PretrainedConfig, args: KATrainingArguments, gpu: Gpu | None) -> torch.dtype:
    if gpu is None or is_precision_given(args):
        return {"fp16": torch.float16, "bf16": torch.bfloat16}.get(args.mixed_precision, torch.float32)
    if gpu.has_bf16:
        return torch.bfloat16
    return torch.float32 if "t5" in config.model_type else torch.float16  # T5 overflows in it


def fit_on(gpu: Gpu, work: Workload, args: KATrainingArguments) -> Fit:
    """The fastest way that fits, or else the leanest."""
    precision = precision_for(work.config, args, gpu)
    halves = [work.batch_tokens >> times for times in range(1 if args.fsdp else 16)]
    sizes = [tokens for tokens in halves if tokens >= _FEWEST_TOKENS_AT_ONCE] or halves[:1]

    if args.is_given("activation_checkpointing"):
        ways = [(tokens, args.activation_checkpointing) for tokens in sizes]
    else:
        ways = [(tokens, False) for tokens in sizes if tokens >= min(_FEWEST_WITHOUT_CHECKPOINTING, sizes[0])]
        ways += [(tokens, True) for tokens in sizes]

    for tokens, checkpointing in ways:
        key = repr((work, precision, tokens, checkpointing))
        if key not in _known_peaks:
            _known_peaks[key] = _training_peak(work, precision, tokens, checkpointing)
        fit = Fit(precision, tokens, tokens < work.batch_tokens, checkpointing, *_known_peaks[key])
        if fit.peak_bytes <= _USABLE_SHARE * gpu.total_bytes:
            break
    return fit


def peaks_on(
    gpu: Gpu, work: Workload, fit: Fit, beams: int, teachers: Mapping[str, PretrainedConfig]
) -> dict[str, int]:
    """The most bytes in each phase of a run. One model is on the GPU at a time, so the largest is the run's.

    Cleaning reads the model as judging does.
    """
    replay = _training_peak(work, fit.precision, REPLAYED_AT_ONCE, checkpointing=False)[0] if fit.checkpointing else 0
    peaks = {"training": max(fit.peak_bytes, replay)}
    tokens = decoding_tokens(gpu.total_bytes)
    with _faked() as memory:
        model = _model(work.config)
        peaks["scoring and judging"] = max(
            _decoding_peak(memory, model, tokens, work.length, beams),
            _reading_peak(memory, model, FORCED_TOKENS, work.length, copies=3),
        )
        peaks["filling the store"] = _filling_peak(memory, model, work.length)
        head = model.get_output_embeddings().weight.nbytes
        greedy = _decoding_peak(memory, model, tokens, work.length, beams=1)
        peaks["evaluating a checkpoint"] = fit.optimiser_bytes + greedy
        del model

    for name, config in teachers.items():
        with _faked() as memory:
            model = _model(config)
            heads = head + model.get_output_embeddings().weight.nbytes  # copies, which stay while the models change
            reading = heads + _reading_peak(memory, model, PROBED_TOKENS, work.length, copies=4)
            decoding = _decoding_peak(memory, model, tokens, work.length, beams=1)
            peaks[f"reading {name}"] = max(reading, decoding, _filling_peak(memory, model, work.length))
    return peaks


class LiveBytes(TorchDispatchMode):
    """Counts the memory of the tensors that are made under it, for as long as they live."""

    def __init__(self) -> None:
        super().__init__()
        self.now = 0
        self.peak = 0
        self._counted: set[int] = set()

    def __torch_dispatch__(
        self,
        func: torch._ops.OpOverload,
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        if func is torch.ops.aten._local_scalar_dense.default and isinstance(args[0], FakeTensor):  # as for layerdrop
            return 0
        result = func(*args, **kwargs or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor):
                self.count(tensor.untyped_storage())
        return result

    def count(self, storage: torch.UntypedStorage) -> None:
        if id(storage) not in self._counted:
            self._counted.add(id(storage))
            self.now += storage.nbytes()
            self.peak = max(self.peak, self.now)
            weakref.finalize(storage, self._free, id(storage), storage.nbytes())

    def _free(self, key: int, size: int) -> None:
        self._counted.remove(key)
        self.now -= size


@contextmanager
def _faked() -> Iterator[LiveBytes]:
    with torch.random.fork_rng(devices=[]), FakeTensorMode(allow_non_fake_inputs=True), LiveBytes() as memory:
        yield memory


def _model(config: PretrainedConfig, lora: "int | PeftConfig | None" = None) -> PreTrainedModel:
    """With fake weights on the CPU. It is built on the meta device, which is quicker but has no autocast."""
    with _disable_current_modes(), torch.device("meta"):
        model = AutoModelForSeq2SeqLM.from_config(copy.deepcopy(config), dtype=config.dtype or torch.float32)
        model.config.use_cache = False  # or checkpointing would warn of it
        freeze_positions(model)
        model = with_adapters(model, lora) if lora else model

    fakes: dict[Tensor, Tensor] = {}  # a tied weight stays one
    for module in model.modules():
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            fake = torch.empty(tensor.shape, dtype=tensor.dtype) if tensor not in fakes else fakes[tensor]
            if isinstance(tensor, torch.nn.Parameter) and tensor not in fakes:
                fake = torch.nn.Parameter(fake, tensor.requires_grad)
            setattr(module, name, fakes.setdefault(tensor, fake))
    return model


def _batch(tokens: int, length: int) -> dict[str, Tensor]:
    ids = torch.ones(max(tokens // length, 1), length, dtype=torch.long)
    return {"input_ids": ids, "attention_mask": ids, "decoder_input_ids": ids}


def _training_peak(work: Workload, precision: torch.dtype, tokens: int, checkpointing: bool) -> tuple[int, int]:
    """The peak of a pass that adds to gradients which are there already, and the size of AdamW's state within it."""
    with _faked() as memory:
        model = _model(work.config, work.lora).train()
        if checkpointing:
            model.activation_checkpointing_enable()
        state = []
        for weight in model.parameters():
            if weight.requires_grad:
                weight.grad = torch.empty_like(weight)
                state += [torch.empty_like(weight), torch.empty_like(weight)]

        with torch.autocast("cpu", precision, enabled=precision != torch.float32):
            hidden = final_states(model, model, **_batch(tokens, work.length)).flatten(0, 1)
            head = output_head(model)
            labels, floats = torch.ones(len(hidden), dtype=torch.long), torch.empty(len(hidden))
            ids = labels[:, None].repeat(1, _STORED_TOKENS)
            stored = Compact(floats, ids, ids.float(), floats)
            chunk = chunk_rows(head.columns, torch.device("cuda"), dense=False)
            loss, _ = chunked_loss(hidden, head, labels, Guidance(stored, stored), Weights(0.5, 0.5), chunk)
        del hidden
        loss.backward()
        return memory.peak, sum(tensor.nbytes for tensor in state)


@torch.no_grad()
def _reading_peak(memory: LiveBytes, model: PreTrainedModel, tokens: int, length: int, copies: int) -> int:
    """Of teacher forcing, where so many copies of the logits are alive at once."""
    memory.peak = memory.now
    logits = model.eval()(**_batch(tokens, length), use_cache=False).logits.float()
    return max(memory.peak, memory.now + (copies - 1) * logits.nbytes)


@torch.no_grad()
def _filling_peak(memory: LiveBytes, model: PreTrainedModel, length: int) -> int:
    """A store is filled beside a copy of the output layer, and a buffer for a chunk of log-probabilities."""
    memory.peak = memory.now
    final_states(model.eval(), model, **_batch(FILL_TOKENS_ON_GPU, length))
    head = output_head(model)
    buffer = 4 * head.columns * chunk_rows(head.columns, torch.device("cuda"), dense=True)
    return memory.peak + head.weight.nbytes + buffer


@torch.no_grad()
def _decoding_peak(memory: LiveBytes, model: PreTrainedModel, tokens: int, length: int, beams: int) -> int:
    """Of the encoder's pass and the last step, when the cache holds translations twice as long as their sources."""
    memory.peak = memory.now
    sources = _batch(tokens, length)["input_ids"]
    encoded = model.eval().get_encoder()(input_ids=sources)
    encoding = memory.peak

    so_far = sources.repeat(1, 2)[:, : max_positions(model.config) or None][:, :-1]
    cache = model.get_decoder()(input_ids=so_far, encoder_hidden_states=encoded[0], use_cache=True).cache
    memory.peak = memory.now
    logits = model(encoder_outputs=encoded, decoder_input_ids=sources[:, :1], cache=cache).logits.float()
    copies = 4 if beams > 1 else 1  # a beam search normalises the scores, and adds them to its own
    return max(encoding, memory.peak, memory.now + (copies - 1) * logits.nbytes)
