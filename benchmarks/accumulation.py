"""The stage loop with its default settings: captions-student meets captions-teacher, then a model with random weights.

python -m benchmarks.accumulation --data DATA --models MODELS --work WORK
"""

import subprocess
import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks import small
from hf_ka.cli.main import main as hf_ka

# A user's own script, in a process that cannot import hf_ka.
STOCK = """
import gzip, sys
sys.modules["hf_ka"] = None
import sacrebleu
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
model, tokenizer = (auto.from_pretrained(sys.argv[1]) for auto in (AutoModelForSeq2SeqLM, AutoTokenizer))
sources, references = (gzip.open(f"{sys.argv[2]}.{lang}.gz", "rt").read().splitlines() for lang in ("en", "de"))
outputs = []
for start in range(0, len(sources), 25):
    batch = tokenizer(sources[start : start + 25], return_tensors="pt", padding=True)
    outputs += tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)
print(f"Test BLEU with stock transformers: {sacrebleu.corpus_bleu(outputs, [references]).score:.2f}")
"""

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student and captions-teacher")
    options = parser.parse_args()
    student, random, run = options.models / "captions-student", options.work / "random", options.work / "run"
    torch.manual_seed(0)
    AutoModelForSeq2SeqLM.from_config(AutoConfig.from_pretrained(student)).save_pretrained(random)
    AutoTokenizer.from_pretrained(student).save_pretrained(random)
    captions = options.data / "captions"
    words = ["accumulate", "--student", student, "--teacher", options.models / "captions-teacher", "--teacher", random]
    words += ["--train", captions / "student-train", "--dev", captions / "dev", "--test", captions / "test"]
    status = hf_ka([*map(str, words), "--source-lang", "en", "--target-lang", "de", "--output-dir", str(run)])
    sys.exit(status or subprocess.call([sys.executable, "-c", STOCK, run / "model", captions / "test"]))
