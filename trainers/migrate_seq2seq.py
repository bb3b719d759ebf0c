"""A stock fine-tuning script, with its own tokenising and collator. The two marked lines give it a teacher.

python trainers/migrate_seq2seq.py --student MODEL --teacher TEACHER --train data/train \\
    --source_lang en --target_lang de --output_dir runs/migrated

It is written for a model that needs no prefix or language code, such as a bilingual OPUS-MT model.
"""

from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    HfArgumentParser,
    Seq2SeqTrainingArguments,
)

from hf_ka import KATrainer, load_parallel

parser = HfArgumentParser(Seq2SeqTrainingArguments)
for name in ("student", "teacher", "train", "source_lang", "target_lang"):
    parser.add_argument(f"--{name}", required=True)
args, given = parser.parse_args_into_dataclasses()
tokenizer = AutoTokenizer.from_pretrained(given.student)
model = AutoModelForSeq2SeqLM.from_pretrained(given.student)


def tokenize(row):
    pair = row["translation"]
    return tokenizer(pair[given.source_lang], text_target=pair[given.target_lang], truncation=True)


text = load_parallel(given.train, given.source_lang, given.target_lang)
trainer = KATrainer(  # was Seq2SeqTrainer
    model=model,
    teacher=given.teacher,  # new
    args=args,
    train_dataset=text.map(tokenize, remove_columns="translation"),
    data_collator=DataCollatorForSeq2Seq(tokenizer, model),
    processing_class=tokenizer,
)
trainer.train()
trainer.save_model()
