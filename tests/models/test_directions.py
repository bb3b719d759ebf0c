import pytest

from hf_ka import HfKaError
from hf_ka.models.directions import check_own_direction, record_direction, resolve_direction
from tests.models.codecs import codec_of
from tests.tiny import tiny


@pytest.mark.parametrize(
    "label, message",
    [
        ("deu_latn", "Did you mean 'deu_Latn'"),
        ("deu_Cyrl", "nearest is 'deu_Latn'"),
        ("zh@odd", "zho_Hans or zho_Hant"),
    ],
)
def test_a_mistyped_code_is_an_error(label, message):
    with pytest.raises(HfKaError, match=message):
        codec_of(*tiny("nllb"), label)


def test_prefixes():
    assert codec_of(*tiny("t5"), "fr").direction.prefix == "translate English to French: "
    with pytest.raises(HfKaError, match="no tag >>fr<<"):
        codec_of(*tiny("marian"), prefix=">>fr<< ")


def test_a_recorded_code_serves_other_spellings_but_not_another_script():
    model, tokenizer = tiny("nllb")
    record_direction(model.config, codec_of(model, tokenizer, "zh", target_code="zul_Latn").direction)
    codes = [codec_of(model, tokenizer, label).direction.target_code for label in ("zh-CN", "zh-TW")]
    assert codes == ["zul_Latn", "zho_Hant"]


@pytest.mark.parametrize("pair", [("de", "en"), ("en", "fr"), ("fr", "de")])
def test_a_direction_that_a_model_lacks_is_refused_until_it_has_learned_it(pair):
    model, tokenizer = tiny()
    check_own_direction(model.config, tokenizer, resolve_direction(model.config, tokenizer, "English", "de-AT"))

    direction = resolve_direction(model.config, tokenizer, *pair)
    with pytest.raises(HfKaError, match="translates en to de.*hf-ka extend.*--allow-new-direction"):
        check_own_direction(model.config, tokenizer, direction)
    record_direction(model.config, direction)
    check_own_direction(model.config, tokenizer, direction)
