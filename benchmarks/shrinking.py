"""Shrinking and exporting: t5-small is adapted to image captions, shrunk for them, and converted to int8.

    python -m benchmarks.shrinking --data DATA --work WORK [QUESTION ...]

`quality` makes the models that `timing` needs. Times are seconds of CPU, so set OMP_NUM_THREADS=1.
"""

import math
import time
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, M2M100Config

from benchmarks import small
from benchmarks.living import MAX_LENGTH, T5, arguments, pairs_of
from hf_ka import KATrainer, shrink
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Scorer
from hf_ka.files import atomic, remove
from hf_ka.history.checksums import student_folder
from hf_ka.history.history import History
from hf_ka.models.codec import codec_for
from hf_ka.models.decoding import pad_batch
from hf_ka.models.layers import with_decoder_layers
from hf_ka.models.loading import save_model
from hf_ka.trainers.checkpoints import checkpoints_in, read_seal
from hf_ka.translation.translator import load_on_device
from hf_ka.workflows.export import ExportSettings, export

PAIRS, DEV, NEWS = 10_000, 500, 100
TIMED_SENTENCES, TIMED_BATCH, TIMED_PASSES = 128, 32, 2
NLLB_PIECES = 32_000  # supposed, for one pair


def folder_of(options, name):
    return options.work / "shrinking" / name


def text_of(options):
    return {
        "train_dataset": {"en-de": pairs_of(options, "captions", "train", range(PAIRS))},
        "eval_dataset": {"en-de": pairs_of(options, "captions", "dev", range(DEV))},
        "test_dataset": tests_of(options),
    }


def tests_of(options):
    news = pairs_of(options, "news", "test", range(NEWS))
    return {"en-de": pairs_of(options, "captions", "test"), "en-de/news": news}


def training_arguments(folder, **settings):
    """bf16 nearly halves the time on a recent CPU. Scoring is in float32 all the same."""
    return arguments(folder, bf16=True, use_cpu=not torch.cuda.is_available(), **settings)


def fine_tune(options, name, model, tokenizer, **settings):
    """On the training pairs, with no teacher. It goes on where it stopped."""
    work = folder_of(options, f"{name}-work")
    args = training_arguments(work, warmup_steps=0.05, save_steps=100, save_total_limit=2, **settings)
    trainer = KATrainer(model, args, train_dataset=text_of(options)["train_dataset"], processing_class=tokenizer)
    trainer.train(resume_from_checkpoint=any(map(read_seal, checkpoints_in(work))))
    with atomic(folder_of(options, name)) as draft:
        save_model(trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False), tokenizer, draft)
    remove(work)


def adapted(options):
    if not folder_of(options, "adapted").exists():
        fine_tune(options, "adapted", *load_on_device(T5), num_train_epochs=1, learning_rate=5e-4, max_tokens=1024)
    return folder_of(options, "adapted")


def shrunk_history(options):
    folder = folder_of(options, "shrunk")
    if (folder / "history.json").is_file() and (history := History.load(folder / "history.json")).round.is_finished:
        return history
    args = training_arguments(
        folder, tolerance=1, num_train_epochs=options.epochs, splices=options.splices, max_tokens=512, clean=False
    )
    return shrink(adapted(options), args=args, **text_of(options)).history


def scores_of(options, name):
    def measure():
        model, tokenizer = load_on_device(folder_of(options, name))
        texts = tests_of(options)
        sets = {own: EvalSet.of(codec_for(model.config, tokenizer, own), text) for own, text in texts.items()}
        return Scorer("bleu", 1, MAX_LENGTH).evaluate(model, sets).scores.by_set()

    return small.remembered(folder_of(options, f"{name}.json"), measure)


def weight_bytes(folder):
    return sum(file.stat().st_size for file in folder.iterdir() if file.suffix in (".safetensors", ".bin"))


def in_int8(options, run):
    """The export's own check is kept short and refuses nothing, since it is then scored on the test sets."""
    folder = folder_of(options, f"{run}-int8")
    if not folder.exists():
        check = {"en-de": pairs_of(options, "captions", "dev", range(32))}
        export(*load_on_device(folder_of(options, run)), folder, check, ExportSettings("int8", tolerance=math.inf))
    return scores_of(options, folder.name)


def changes(scores, before):
    return [f"{scores[name] - score:+.2f}" for name, score in before.by_set().items()]


def quality(options):
    first, *stages = shrunk_history(options).stages
    rows = [["Model", "Weights", "Dev BLEU", "Test BLEU", "News BLEU", "Outcome"]]
    rows.append(["adapted", "100%", *(f"{one:.2f}" for one in (first.dev.bleu, *first.test.by_set().values())), ""])
    for stage in stages:
        sizes = stage.settings["shrinkage"]
        share = f"{sizes['after']['weights'] / sizes['before']['weights']:.1%}"
        on_dev = f"{stage.dev.bleu - first.dev.bleu:+.2f}"
        rows.append([stage.label, share, on_dev, *changes(stage.test.by_set(), first.test), stage.status])

    for run in ("shrunk", "adapted"):
        scores = in_int8(options, run)
        ratio = weight_bytes(folder_of(options, "adapted")) / weight_bytes(folder_of(options, f"{run}-int8"))
        rows.append([f"{run}, int8", f"1/{ratio:.1f} of the bytes", "", *changes(scores, first.test), ""])
    return rows


def control(options):
    """The decoder that was kept, with the same layers, rate and steps, and without the teacher."""
    history = shrunk_history(options)
    first, pruned, *tried = history.stages
    ladder = [stage for stage in tried if stage.kept] or tried[:1]
    taught = ladder[-1]

    if not folder_of(options, "control").exists():
        model, tokenizer = load_on_device(student_folder(folder_of(options, "shrunk"), pruned))
        model = with_decoder_layers(model, taught.settings["layers"])
        model.get_encoder().requires_grad_(False)
        alike = {name: taught.settings[name] for name in ("learning_rate", "max_tokens")}
        steps = sum(stage.steps for stage in ladder)
        fine_tune(options, "control", model, tokenizer, max_steps=steps, relative_rates=True, **alike)
    return [
        [taught.label, "Test BLEU", "News BLEU"],
        ["taught", *changes(taught.test.by_set(), first.test)],
        ["fine-tuned", *changes(scores_of(options, "control"), first.test)],
    ]


def timing(options):
    """Stock `generate`, or CTranslate2, on the same batches of sorted dev sentences. The faster pass counts."""
    shrunk = folder_of(options, "shrunk")
    folders = {stage.label: student_folder(shrunk, stage) for stage in History.load(shrunk / "history.json").kept[1:]}
    folders = {"adapted": folder_of(options, "adapted"), **folders}
    folders |= {f"{run}, int8": folder_of(options, f"{run}-int8") for run in ("shrunk", "adapted")}
    models = {name: load_on_device(folder) for name, folder in folders.items()}
    pairs = pairs_of(options, "captions", "dev", range(TIMED_SENTENCES))["translation"]
    sources = sorted((pair["en"] for pair in pairs), key=len)

    def seconds(model, tokenizer):
        codec = codec_for(model.config, tokenizer, "en-de")
        started = time.process_time()
        for start in range(0, len(sources), TIMED_BATCH):
            rows = codec.encode_sources(sources[start : start + TIMED_BATCH])
            ids, mask = pad_batch(rows, tokenizer.pad_token_id, model.device)
            outputs = model.generate(input_ids=ids, attention_mask=mask, num_beams=1, max_length=MAX_LENGTH)
            codec.decode_targets(outputs.tolist())
        return time.process_time() - started

    passes = [{name: seconds(*both) for name, both in models.items()} for _ in range(TIMED_PASSES)]
    best = {name: min(one[name] for one in passes) for name in models}
    rows = [["Model", "Sentences a second", "Speed"]]
    return rows + [[name, f"{len(sources) / own:.1f}", f"{best['adapted'] / own:.2f}x"] for name, own in best.items()]


def marian(options):
    """`captions-student`, whose <pad> row is not zero: exported in float32, and shrunk with the default recipe."""
    student, text = options.models / "captions-student", text_of(options)
    text["train_dataset"] = {"en-de": pairs_of(options, "captions", "student-train")}

    remove(folder_of(options, "marian-float32"))
    tests = {"en-de": text["test_dataset"]["en-de"]}
    check = export(*load_on_device(student), folder_of(options, "marian-float32"), tests, ExportSettings())
    result = shrink(student, args=arguments(folder_of(options, "marian"), tolerance=1), **text)
    return f"{check}\n\n{result}"


def nllb(_):
    """Counted from the published shape of NLLB-600M."""

    def weights(pieces, decoder_layers):
        shape = partial(M2M100Config, d_model=1024, encoder_layers=12, encoder_ffn_dim=4096, decoder_ffn_dim=4096)
        with torch.device("meta"):
            model = AutoModelForSeq2SeqLM.from_config(shape(vocab_size=pieces, decoder_layers=decoder_layers))
        return model.num_parameters()

    whole = weights(256_206, 12)
    rows = [["Pieces", "Decoder layers", "Weights", "Share"], ["256,206", 12, f"{whole:,}", "100%"]]
    for layers in (12, 8, 4, 2):
        own = weights(NLLB_PIECES, layers)
        rows.append([f"{NLLB_PIECES:,}", layers, f"{own:,}", f"{own / whole:.0%}"])
    return rows


QUESTIONS = {question.__name__: question for question in (quality, control, marian, nllb, timing)}

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, help="the folder that holds captions-student; default: beside --data")
    parser.add_argument("--epochs", type=int, default=1, help="of each candidate")
    parser.add_argument("--splices", type=float, default=0.0, help="made-up sources for each training pair")
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    given = parser.parse_args()
    given.models = given.models or given.data.parent / "models"
    for question in given.questions:
        answer = QUESTIONS[question](given)
        print(f"{question}\n\n{answer if isinstance(answer, str) else small.markdown(answer)}\n", flush=True)
