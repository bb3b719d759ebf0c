"""One teacher, with the plain Trainer API. Every field of KATrainingArguments is a flag.

python trainers/one_stage.py --student MODEL --teacher TEACHER --train data/train --dev data/dev \\
    --source_lang en --target_lang de --output_dir runs/one-stage

Nothing here adapts the student first, or refuses a stage that did harm; `hf-ka accumulate` does both.
"""

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, HfArgumentParser

from hf_ka import KATrainer, KATrainingArguments, load_parallel

parser = HfArgumentParser(KATrainingArguments)
for name in ("student", "teacher", "train", "dev"):
    parser.add_argument(f"--{name}", required=True)
args, given = parser.parse_args_into_dataclasses()

trainer = KATrainer(
    model=AutoModelForSeq2SeqLM.from_pretrained(given.student),
    teacher=given.teacher,
    args=args,
    train_dataset=load_parallel(given.train, args.source_lang, args.target_lang),
    eval_dataset=load_parallel(given.dev, args.source_lang, args.target_lang),
    processing_class=AutoTokenizer.from_pretrained(given.student),
)
before = trainer.evaluate()["eval_bleu"]
trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
print(f"Dev BLEU: {before:.2f} -> {trainer.evaluate()['eval_bleu']:.2f}")
trainer.save_model()  # with --push_to_hub, this also uploads
