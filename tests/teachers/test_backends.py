"""Teachers that are torch modules, language models or files."""

import copy
import lzma

import pytest
import torch
import transformers as tf
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_ka import HfKaError, KATrainer, Teacher, accumulate
from hf_ka.models.directions import Direction
from hf_ka.models.loading import model_and_tokenizer
from tests.recurrent import Recurrent, train_recurrent
from tests.runs import PLAIN_STEP, QUICK, arguments, assert_same_update, briefly_trained, corpora, same_weights, trained
from tests.tiny import pairs, sentences, tiny, tiny_tokenizer


class Plain(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.inner = model

    def forward(self, input_ids, attention_mask, decoder_input_ids):
        return self.inner(input_ids, attention_mask, decoder_input_ids).logits


@pytest.mark.parametrize("store", ["live", "exact", "compact"])
def test_a_module_teaches_as_the_model_inside_it_does(store, tmp_path, zoo):
    module = Teacher(Plain(AutoModelForSeq2SeqLM.from_pretrained(zoo.good)), AutoTokenizer.from_pretrained(zoo.good))
    assert_same_update(
        *(briefly_trained(tmp_path, zoo, one, store=store, transfer="both") for one in (module, zoo.good))
    )


def test_a_recurrent_model_teaches(tmp_path, zoo):
    student, tokenizer = model_and_tokenizer(zoo.student)
    torch.manual_seed(0)
    module = train_recurrent(Recurrent(len(tokenizer), 32), student.config, tokenizer, pairs(0, 300), 25)
    before, args = copy.deepcopy(module), arguments(tmp_path, adapt=False, **QUICK)
    stage = accumulate(zoo.student, Teacher(module, tokenizer), args=args, **corpora(test=False)).history.stages[1]
    assert stage.kept and stage.label == "Recurrent" and stage.settings["transfer"] == "token"
    assert same_weights(module, before)


def test_a_module_with_another_forward_is_named(tmp_path, zoo):
    with pytest.raises(HfKaError, match="returns logits of the shape"):
        briefly_trained(tmp_path, zoo, Teacher(torch.nn.Linear(2, 2), AutoTokenizer.from_pretrained(zoo.good)))


class Fragile(Plain):
    """Runs out of memory once it is past its screening."""

    fails = False

    def forward(self, *ids):
        if self.fails and len(ids[0]) > 2:
            raise RuntimeError("out of memory")
        return super().forward(*ids)


def test_a_live_teacher_that_fails_is_skipped_and_retried_last(tmp_path, zoo, monkeypatch):
    module, real, order = Fragile(AutoModelForSeq2SeqLM.from_pretrained(zoo.good)), KATrainer.train, []

    def watched(trainer, **options):
        order.append(trainer.teacher.name)
        if len(order) == 2:
            raise KeyboardInterrupt
        module.fails = True
        try:
            return real(trainer, **options)
        finally:
            module.fails = False

    monkeypatch.setattr(KATrainer, "train", watched)
    teachers = [Teacher(module, AutoTokenizer.from_pretrained(zoo.good)), zoo.good]
    given = {"args": arguments(tmp_path, adapt=False, guard=False, max_steps=2, store="live"), **corpora(test=False)}
    with pytest.raises(KeyboardInterrupt):
        accumulate(zoo.student, teachers, **given)
    history = accumulate(zoo.student, teachers, **given).history
    assert order == ["Fragile", zoo.good, zoo.good, "Fragile"]
    assert [stage.status for stage in history.stages[1:]] == ["failed", "kept", "failed"]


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
