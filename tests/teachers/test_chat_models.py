"""Chat models that think, or want structured content. The templates are model-written, after the published ones."""

import copy
import json

import pytest
import torch
import transformers as tf

from hf_ka import Teacher, screen
from hf_ka.models.directions import Direction
from tests.runs import arguments, corpora
from tests.teachers.asking import CPU, translations
from tests.tiny import save_tiny, sentences, tiny_tokenizer

ENGLISH, GERMAN = sentences("en")[:2], sentences("de")[:2]
THOUGHT = "<think>\n" + "the dog sees a tree.\n" * 12 + "</think>\n\n"  # longer than any translation may be
MESSAGE = "{{ messages[0].content }} ="
STRUCTURED = """{% set item = messages[0].content[0] %}
{%- if messages[0].content is string or item.type != 'text' %}{{ raise_exception('Give one item.') }}{% endif %}
{{- item.source_lang_code }} {{ item.target_lang_code }} {{ item.text }} ="""

# It looks codes up in a table, and then raises them so that a test can read them.
CODES = ["en", "de", "de-DE", "fil-PH", "nb", "no", "pt", "pt-BR", "sr", "tl", "zh", "zh-Hans", "zh-Hant", "zh-TW"]
WITH_TABLE = f"{{% set languages = {json.dumps(dict.fromkeys(CODES, 'A name'))} %}}" + (
    "{% set item = messages[0].content[0] %}"
    "{{ raise_exception(languages[item.source_lang_code] + ' to ' + item.target_lang_code + '.') }}"
)
OPENER = "Here is the translation:\n\n"


def chat_tokenizer(template):
    tokenizer = tiny_tokenizer("bart")
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    tokenizer.chat_template = template
    return tokenizer


@pytest.fixture(scope="module")
def model():
    """It knows two sentences by heart: after thinking, after being told not to, after language codes or an opener."""
    tokenizer = chat_tokenizer(None)
    texts = []
    for source, target in zip(ENGLISH, GERMAN, strict=True):
        texts += [f"{source} ={THOUGHT}{target}\nmore", f"{source} =!{source}\n", f"en pt-BR {source} ={target}\n"]
        texts.append(f"{source} =?{OPENER}{target}\nmore")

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


@pytest.mark.parametrize(
    "label, code",
    [
        ("zh-CN", "zh-Hans"),
        ("zho_Hant", "zh-Hant"),
        ("zh_TW", "zh-TW"),
        ("zh-HK", "zh-Hant"),
        ("zh", "zh"),
        ("tl", "tl"),
        ("fil", "tl"),
        ("pt_br", "pt-BR"),
        ("de-CH", "de"),
        ("deu_Latn", "de"),
        ("Norwegian", "no"),
    ],
)
def test_a_template_with_a_table_gets_its_closest_code(model, label, code):
    with pytest.raises(RuntimeError, match=rf"A name to {code}\."):
        translations(Teacher(model, chat_tokenizer(WITH_TABLE)), ENGLISH, Direction("en_XX", label))


def test_a_script_that_the_table_lacks_is_not_taught_unless_a_code_is_chosen(model):
    with Teacher(model, chat_tokenizer(WITH_TABLE)).loaded(CPU) as teacher:
        assert "no code for Serbian (Latin). Choose one with target_code" in teacher.refusal(Direction("en", "sr-Latn"))
    with Teacher(model, chat_tokenizer(WITH_TABLE), target_code="sr").loaded(CPU) as teacher:
        assert teacher.refusal(Direction("en", "sr-Latn")) is None


def test_opening_words_are_passed_over(model):
    assert translations(Teacher(model, chat_tokenizer(MESSAGE + "?"), prompt="{source}"), ENGLISH) == GERMAN


def test_a_model_that_overflows_fails_with_the_cause(model):
    large = copy.deepcopy(model)
    large.transformer.h[0].mlp.c_proj.bias.data[0] = 1e5  # beyond float16
    assert len(translations(Teacher(large, chat_tokenizer(MESSAGE)), ENGLISH)) == 2
    with pytest.raises(RuntimeError, match="overflow in float16.*bfloat16 or float32"):
        translations(Teacher(large.half(), chat_tokenizer(MESSAGE)), ENGLISH)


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
