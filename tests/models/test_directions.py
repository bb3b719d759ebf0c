import pytest

from hf_ka import HfKaError
from tests.models.codecs import codec_of
from tests.tiny import tiny


@pytest.mark.parametrize(
    "label, message",
    [("deu_latn", "Did you mean 'deu_Latn'"), ("deu_Cyrl", "nearest is 'deu_Latn'"), ("zh", "zho_Hans or zho_Hant")],
)
def test_a_mistyped_code_is_an_error(label, message):
    with pytest.raises(HfKaError, match=message):
        codec_of(*tiny("nllb"), label)


def test_prefixes():
    assert codec_of(*tiny("t5"), "fr").direction.prefix == "translate English to French: "
    with pytest.raises(HfKaError, match="no tag >>fr<<"):
        codec_of(*tiny("marian"), prefix=">>fr<< ")
