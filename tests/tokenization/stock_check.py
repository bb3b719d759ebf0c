"""Run as a script: what stock transformers makes of saved models, in a process that cannot import hf_ka."""

import json
import sys

if __name__ == "__main__":
    sys.modules["hf_ka"] = None
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    answers = {}
    for name, (folder, pair, source, target) in json.load(sys.stdin).items():
        model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
        marks = model.config.task_specific_params["translation_{}_to_{}".format(*pair.split("-"))]
        if "source_code" in marks:
            tokenizer.src_lang, tokenizer.tgt_lang = marks["source_code"], marks["target_code"]
        batch = tokenizer(marks["prefix"] + source, text_target=target, return_tensors="pt")
        answers[name] = {
            "class": type(tokenizer).__name__,
            "ids": batch["input_ids"][0].tolist(),
            "labels": batch["labels"][0].tolist(),
            "text": tokenizer.decode(batch["labels"][0], skip_special_tokens=True),
            "loss": model(**batch).loss.item(),
        }
    json.dump(answers, sys.stdout)
