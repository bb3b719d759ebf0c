"""Chat models that think, or want structured content. The templates are model-written, after the published ones."""

import pytest
import torch
import transformers as tf

from hf_ka import Teacher, screen
from hf_ka.models.directions import Direction
from tests.runs import arguments, corpora
from tests.teachers.asking import translations
from tests.tiny import save_tiny, sentences, tiny_tokenizer

ENGLISH, GERMAN = sentences("en")[:2], sentences("de")[:2]
THOUGHT = "<think>\n" + "the dog sees a tree.\n" * 12 + "</think>\n\n"  # longer than any translation may be
MESSAGE = "{{ messages[0].content }} ="
STRUCTURED = """{% set item = messages[0].content[0] %}
{%- if messages[0].content is string or item.type != 'text' %}{{ raise_exception('Give one item.') }}{% endif %}
{{- item.source_lang_code }} {{ item.target_lang_code }} {{ item.text }} ="""


def chat_tokenizer(template):
    tokenizer = tiny_tokenizer("bart")
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    tokenizer.chat_template = template
    return tokenizer


@pytest.fixture(scope="module")
def model():
    """It knows two sentences by heart: after thinking, after being told not to, and after language codes."""
    tokenizer = chat_tokenizer(None)
    texts = []
    for source, target in zip(ENGLISH, GERMAN, strict=True):
        texts += [f"{source} ={THOUGHT}{target}\nmore", f"{source} =!{source}\n", f"en pt-BR {source} ={target}\n"]

    torch.manual_seed(0)
    shape = {"n_embd": 48, "n_layer": 2, "n_head": 4, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    model = tf.GPT2LMHeadModel(
        tf.GPT2Config(vocab_size=len(tokenizer), n_positions=256, bos_token_id=0, eos_token_id=2, **shape)
    )
    batch = tokenizer(texts, padding=True, add_special_tokens=False, return_tensors="pt")
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(150):
        model(**batch, labels=batch["input_ids"]).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def test_a_model_is_told_not_to_think(model):
    tokenizer = chat_tokenizer(MESSAGE + "{{ '!' if enable_thinking is false else '<think>' }}")
    assert translations(Teacher(model, tokenizer, prompt="{source}"), ENGLISH) == ENGLISH  # what it writes after "!"


def test_thoughts_that_cannot_be_turned_off_are_passed_over(model):
    assert translations(Teacher(model, chat_tokenizer(MESSAGE + "<think>"), prompt="{source}"), ENGLISH) == GERMAN


def test_a_template_that_wants_language_codes_gets_them(model):
    teacher = Teacher(model, chat_tokenizer(STRUCTURED))
    assert translations(teacher, ENGLISH, Direction("English", "pt-BR")) == GERMAN


def test_a_bad_template_or_code_fails_that_teacher_alone(model, tmp_path, zoo):
    teachers = [
        Teacher(model, chat_tokenizer("{{ raise_exception('No users.') }}"), name="template"),
        Teacher(model, chat_tokenizer("{{ messages[0].content + 1 }}"), name="crash"),
        Teacher(save_tiny(tmp_path / "nllb", "nllb"), target_code="deu_latn", name="code"),
        Teacher(zoo.good, name="good"),
    ]
    found = {one.teacher: one for one in screen(zoo.student, teachers, args=arguments(tmp_path), **corpora(test=False))}
    assert [found[teacher.name].verdict for teacher in teachers] == ["failed", "failed", "failed", "useful"]
    assert "chat template says: No users." in found["template"].reason and "deu_Latn" in found["code"].reason
