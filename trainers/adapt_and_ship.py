"""Adapt a model to your text, keep its old domain, and publish it only if it is better. See docs/guides/adapt.md.

python trainers/adapt_and_ship.py --student MODEL --train data/train --dev data/dev --test data/test \\
    --keep old/dev --replay old/train --source_lang en --target_lang de --output_dir runs/adapted --repo you/my-model

Teachers are optional: --teacher A B. Every field of KATrainingArguments is a flag.
"""

from transformers import HfArgumentParser

from hf_ka import KATrainingArguments, accumulate

parser = HfArgumentParser(KATrainingArguments)
for name in ("student", "train", "dev", "test", "keep", "replay"):
    parser.add_argument(f"--{name}", required=True)
parser.add_argument("--teacher", nargs="+", default=[])
parser.add_argument("--repo", help="without it nothing is uploaded")
args, given = parser.parse_args_into_dataclasses()

result = accumulate(
    given.student,
    given.teacher,
    args=args,
    train_dataset=given.train,
    eval_dataset=given.dev,
    test_dataset=given.test,
    keep=given.keep,
    replay=given.replay,
)
print(result)

if given.repo and result.verdict == "better":
    print(result.push_to_hub(given.repo, private=True))
