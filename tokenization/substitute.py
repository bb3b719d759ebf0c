"""Add one pair by vocabulary substitution, then train on both with the plain Trainer API.

python tokenization/substitute.py --model MODEL --old en-de data/en-de --new en-uk data/en-uk --output_dir runs/wider

Every field of KATrainingArguments is a flag. `hf-ka extend` adds dev scores, early stopping, resuming and a report.
"""

from transformers import HfArgumentParser

from hf_ka import KATrainer, KATrainingArguments, substitute_vocabulary

parser = HfArgumentParser(KATrainingArguments)
parser.add_argument("--model", required=True)
parser.add_argument("--strategy", default="guarded")
for name in ("old", "new"):
    parser.add_argument(f"--{name}", nargs=2, action="append", required=True, metavar=("PAIR", "CORPUS"))
args, given = parser.parse_args_into_dataclasses()
old, new = dict(given.old), dict(given.new)

model, tokenizer, report = substitute_vocabulary(given.model, old=old, new=new, strategy=given.strategy, seed=args.seed)
print(report)

# Without a teacher this is plain fine-tuning, with the pairs sampled by temperature.
trainer = KATrainer(model=model, args=args, train_dataset=old | new, processing_class=tokenizer)
trainer.train()
trainer.save_model()
