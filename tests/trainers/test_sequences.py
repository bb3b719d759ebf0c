"""Teachers that are heard through their translations."""

import lzma

import pytest
import torch
import transformers as tf

from hf_ka import HfKaError, KATrainer, Teacher, accumulate
from hf_ka.models.directions import Direction
from hf_ka.trainers.sequences import flaw
from hf_ka.trainers.translators import Seq2SeqTranslator
from tests.runs import QUICK, arguments, corpora
from tests.tiny import pairs, sentences, tiny, tiny_tokenizer
from tests.trainers.test_trainer import PLAIN_STEP, trained


@pytest.mark.parametrize(
    "output, expected",
    [
        ("Der Hund sieht heute das Haus.", None),
        (" ", "empty"),
        ("The dog sees  the house today.", "copied"),
        ("Der Hund der Hund der Hund der Hund der Hund", "looping"),
        ("Hund.", "wrong length"),
        (
            "Der Hund sieht heute das Haus, und morgen wird er vielleicht noch eine ganze Stadt besuchen.",
            "wrong length",
        ),
    ],
)
def test_flaws(output, expected):
    assert flaw("the dog sees the house today.", output, 1.1) == expected


@pytest.mark.parametrize("name", ["system.de", "system.de.xz", "system.tsv", "system.tab", "system.tsv.xz"])
def test_a_files_translation_is_used_only_where_it_is_better(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    outputs = [line if i % 2 else "###" for i, line in enumerate(sentences("de")[:8])]
    table = ["en\tde", *reversed([f"{s}\t{t}" for s, t in zip(sentences("en"), outputs, strict=False)])]
    text = "\r\n".join(outputs if ".de" in name else table).encode("utf-8-sig")
    (tmp_path / name).write_bytes(lzma.compress(text) if name.endswith(".xz") else text)
    seen = []

    def collator(features):
        seen.extend(tokenizer.decode(row["labels"], skip_special_tokens=True) for row in features)
        return tf.DataCollatorForSeq2Seq(tokenizer)(features)

    model, tokenizer = tiny()
    args = arguments(tmp_path / "run", per_device_train_batch_size=32, **PLAIN_STEP)
    trainer = KATrainer(model, args, collator, pairs(0, 8), None, tokenizer, teacher=f"~/{name}")
    trainer.train()
    assert trainer.stage_facts["translations"] == {"better": 4, "not better": 4}
    assert sorted(seen) == sorted(sentences("de")[:8] + outputs[1::2])


def test_a_file_of_another_length_is_refused(tmp_path):
    (tmp_path / "system.de").write_text("eins\nzwei\n")
    with pytest.raises(HfKaError, match="2 lines for 8"):
        trained(tmp_path / "run", *tiny(), str(tmp_path / "system.de"), **PLAIN_STEP)


def test_translations_are_made_once(tmp_path, zoo, monkeypatch):
    asked, real = [], Seq2SeqTranslator._translate
    monkeypatch.setattr(Seq2SeqTranslator, "_translate", lambda *args: asked.append(args[2]) or real(*args))

    class Stop(tf.TrainerCallback):
        def on_step_end(self, *_, **__):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, *tiny(), zoo.foreign, transfer="both", callbacks=[Stop()], **PLAIN_STEP)
    trainer = trained(tmp_path, *tiny(), zoo.foreign, transfer="both", **PLAIN_STEP)
    assert asked == [sentences("en")[:8]] and trainer.stage_facts["translations"]["better"] == 8
    assert trainer.state.log_history[0]["loss_ckd"] > 0


def test_a_language_model_teaches_through_a_prompt(tmp_path):
    tokenizer, template = tiny_tokenizer("bart"), "{source_lang} {source} ="
    tokenizer.backend_tokenizer.post_processor = None
    torch.manual_seed(0)
    shape = {
        "n_embd": 32,
        "n_layer": 1,
        "n_head": 2,
        "n_positions": 128,
        "resid_pdrop": 0,
        "embd_pdrop": 0,
        "attn_pdrop": 0,
    }
    model = tf.GPT2LMHeadModel(tf.GPT2Config(vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=2, **shape))
    texts = [f"English {row['en']} = {row['de']}\nand more chatter" for row in pairs(0, 4)["translation"]]
    batch, optimizer = tokenizer(texts, padding=True, return_tensors="pt"), torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(150):
        model(**batch, labels=batch["input_ids"]).loss.backward()
        optimizer.step(), optimizer.zero_grad()
    teacher = Teacher(model, tokenizer, prompt=template)
    with teacher.loaded(torch.device("cpu")) as translator:
        outputs = translator.translate(Direction("en", "de"), [*sentences("en")[:4], "dog " * 200])
    assert outputs == [*sentences("de")[:4], ""]
    facts = trained(tmp_path, *tiny(), teacher, pairs(0, 4), **PLAIN_STEP).stage_facts
    assert (facts["transfer"], facts["translations"]["better"]) == ("sequence", 4)
    with pytest.raises(HfKaError, match="gives no logits"):
        trained(tmp_path, *tiny(), teacher, transfer="token", **PLAIN_STEP)


def test_only_a_teacher_that_leads_translates_unlabelled_text(tmp_path, zoo):
    args = arguments(tmp_path, adapt=False, min_ratio=0, **QUICK)
    result = accumulate(
        zoo.student, [zoo.foreign, zoo.student], args=args, monolingual=sentences("en")[200:305], **corpora()
    )
    strong, weak = (stage.settings for stage in result.history.stages[1:])
    assert strong["translations"] == {"unlabelled": 100} and "translations" not in weak
