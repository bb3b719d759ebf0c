"""Add one pair by vocabulary substitution, then train on both with the plain Trainer API.

python tokenization/substitute.py --model MODEL --old en-de data/en-de --new en-uk data/en-uk --output_dir runs/wider

Every field of KATrainingArguments is a flag. `hf-ka extend` adds dev scores, early stopping, resuming and a report.
"""

from transformers import HfArgumentParser

from hf_ka import KATrainer, KATrainingArguments, substitute_vocabulary

parser = HfArgumentParser(KATrainingArguments)
parser.add_argument("--model", required=True)
parser.add_argument("--strategy", default="guarded")
parser.add_argument("--old", nargs=2, action="append", required=True, metavar=("PAIR", "CORPUS"))
parser.add_argument("--new", nargs=2, action="append", required=True, metavar=("PAIR", "CORPUS"))
args, options = parser.parse_args_into_dataclasses()

old = dict(options.old)
new = dict(options.new)
model, tokenizer, report = substitute_vocabulary(
    options.model, old=old, new=new, strategy=options.strategy, hold_back=False, seed=args.seed
)
print(report)

# Without a teacher this is plain fine-tuning, with the pairs sampled by temperature.
trainer = KATrainer(model=model, args=args, train_dataset=old | new, processing_class=tokenizer)
trainer.train()
trainer.save_model()
