"""What the quality benchmarks share: small Marian models trained from nothing, and results that survive a restart."""

import argparse
import io
import json
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import sentencepiece as spm
import torch
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

from hf_ka import KATrainer, KATrainingArguments
from hf_ka.files import atomic, remove, write_json
from hf_ka.history.checksums import student_folder
from hf_ka.history.history import History
from hf_ka.models.loading import save_model
from hf_ka.trainers.checkpoints import checkpoints_in, read_seal


def parser(description: str | None) -> argparse.ArgumentParser:
    warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, required=True, help="the folder that holds captions/")
    result.add_argument("--work", type=Path, required=True, help="for models and results; a rerun goes on from it")
    return result


def remembered(path: Path, measure: Callable[[], Any]) -> Any:
    if not path.is_file():
        write_json(path, measure())
    return json.loads(path.read_text("utf-8"))


def mean_and_spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def markdown(rows: Sequence[Sequence[Any]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def marian_tokenizer(
    sources: Iterable[str],
    targets: Iterable[str],
    size: int,
    kind: str = "unigram",
    tags: Sequence[str] = (),
    **langs: str,
) -> MarianTokenizer:
    """As OPUS-MT makes them: a SentencePiece model a side, and one joint vocabulary with <pad> last."""
    pieces = ["</s>", "<unk>", *tags]
    with tempfile.TemporaryDirectory() as scratch:
        files = [f"{scratch}/{name}" for name in ("source.spm", "target.spm", "vocab.json")]
        for file, lines in zip(files, (sources, targets), strict=False):
            proto = io.BytesIO()
            spm.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
                model_writer=proto,
                vocab_size=size,
                model_type=kind,
                character_coverage=1.0,
                num_threads=1,
                minloglevel=2,
            )
            Path(file).write_bytes(proto.getvalue())
            pieces += spm.SentencePieceProcessor(model_file=file).id_to_piece(list(range(3, size)))
        Path(files[2]).write_text(json.dumps({p: i for i, p in enumerate(dict.fromkeys([*pieces, "<pad>"]))}))
        return MarianTokenizer(*files, **langs)


def marian_model(tokenizer: Any, width: int, ffn: int, layers: tuple[int, int], **more: Any) -> MarianMTModel:
    torch.manual_seed(0)
    pad, heads = tokenizer.pad_token_id, 4 if width < 512 else 8
    config = MarianConfig(
        vocab_size=len(tokenizer),
        d_model=width,
        encoder_layers=layers[0],
        decoder_layers=layers[1],
        encoder_ffn_dim=ffn,
        decoder_ffn_dim=ffn,
        encoder_attention_heads=heads,
        decoder_attention_heads=heads,
        pad_token_id=pad,
        decoder_start_token_id=pad,
        **{"activation_function": "relu", "max_position_embeddings": 256, "scale_embedding": True, "init_std": 0.05}
        | more,
    )
    return MarianMTModel(config)


def train_from_nothing(folder: Path, model: Any, tokenizer: Any, data: Any, epochs: int, rate: float) -> str:
    work = folder.with_name(f"{folder.name}-work")
    args = KATrainingArguments(
        str(work),
        num_train_epochs=epochs,
        learning_rate=rate,
        warmup_steps=0.08,
        adam_beta2=0.98,
        max_tokens=1024,
        save_total_limit=2,
        disable_tqdm=True,
    )
    trainer = KATrainer(model, args, train_dataset=data, processing_class=tokenizer)
    trainer.train(resume_from_checkpoint=any(map(read_seal, checkpoints_in(work))))
    with atomic(folder) as draft:
        save_model(model, tokenizer, draft)
    remove(work)
    return str(folder)


def weights_of(run):
    """A run's best student, without the memory that its `model` folder would bring along."""
    return student_folder(run, History.load(run / "history.json").best)
