"""Add a language pair to a model, and translate with it. See docs/guides/add-a-language.md.

python tokenization/add_language.py --model MODEL --old en-de data/en-de --new en-uk data/en-uk \\
    --sentence "The shop opens at nine." --output_dir runs/with-ukrainian

A dev set is held out from each corpus. Every field of KATrainingArguments is a flag.
"""

from transformers import HfArgumentParser

from hf_ka import KATrainingArguments, extend, translate

parser = HfArgumentParser(KATrainingArguments)
parser.add_argument("--model", required=True)
parser.add_argument("--old", nargs=2, action="append", required=True, metavar=("PAIR", "CORPUS"))
parser.add_argument("--new", nargs=2, required=True, metavar=("PAIR", "CORPUS"))
parser.add_argument("--sentence", nargs="+", required=True, help="in the new pair's source language")
args, options = parser.parse_args_into_dataclasses()
new_pair, new_corpus = options.new

result = extend(options.model, old=dict(options.old), new={new_pair: new_corpus}, args=args)
print(result)

source_lang, target_lang = new_pair.split("-")
model = result.output_dir / "model"
print(*translate(model, options.sentence, source_lang=source_lang, target_lang=target_lang), sep="\n")
