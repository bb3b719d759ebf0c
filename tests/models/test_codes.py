"""The lists of NLLB, mBART-50 and M2M100 are those in transformers. OPUS-MT's are excerpts from its models' tags."""

import pytest
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M100
from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES as MBART50
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from hf_ka import HfKaError
from hf_ka.models.directions import UnknownPair, pick_code

CODES = {
    "nllb": NLLB,
    "mbart50": MBART50,
    "m2m100": M2M100["m2m100"],
    "en-zh": ["cjy_Hans", "cjy_Hant", "cmn", "cmn_Hans", "cmn_Hant", "lzh", "wuu", "yue", "yue_Hans", "yue_Hant"],
    "en-ar": ["acm", "afb", "apc", "apc_Latn", "ara", "ara_Latn", "arb", "arq", "arq_Latn", "ary", "arz"],
    "en-mul": [
        "bul", "bul_Latn", "cmn", "cmn_Hans", "cmn_Hant", "pes", "pes_Latn", "pes_Thaa", "srp_Cyrl", "srp_Latn", "vie",
        "vie_Hani", "zho", "zho_Hans", "zho_Hant",
    ],
    "en-ROMANCE": ["fr", "fr_BE", "fr_CA", "fr_FR", "es", "es_MX", "pt", "pt_br", "pt_BR", "pt_PT"],
    "en-pt": ["pob", "por"],
}  # fmt: skip
EXPECTED = {
    "nllb": {
        "zh": "zho_Hans", "zh-CN": "zho_Hans", "zh-TW": "zho_Hant", "zh-Hant": "zho_Hant", "zh_HK.UTF-8": "zho_Hant",
        "Chinese (Traditional)": "zho_Hant", "fa": "pes_Arab", "fa-AF": "prs_Arab", "prs": "prs_Arab",
        "Dari": "prs_Arab", "ps": "pbt_Arab", "qu": "quy_Latn", "ar": "arb_Arab", "pt-BR": "por_Latn",
        "sr-ME": "srp_Cyrl", "de.UTF-8": "deu_Latn", "ca@valencia": "cat_Latn",
    },
    "mbart50": {"zh": "zh_CN", "zh-Hans": "zh_CN", "pt-BR": "pt_XX", "ar": "ar_AR"},
    "m2m100": {"zh-TW": "zh", "sr-Latn": "sr", "pbt": "ps"},
    "en-zh": {"zh": "cmn_Hans", "zh-TW": "cmn_Hant", "yue-Hant": "yue_Hant"},
    "en-ar": {"ar": "ara", "ar-EG": "ara"},
    "en-mul": {
        "zh": "cmn_Hans", "zh-TW": "cmn_Hant", "bg": "bul", "bg-Latn": "bul_Latn", "fa": "pes", "vi": "vie",
        "sr": "srp_Cyrl", "sr@latin": "srp_Latn",
    },
    "en-ROMANCE": {
        "pt-BR": "pt_BR", "Portuguese (Brazil)": "pt_BR", "fr-CA": "fr_CA", "French": "fr", "fr": "fr", "pt": "pt",
        "fr-CH": "fr",
    },
    "en-pt": {"pt-BR": "pob", "pt": "por", "pt-PT": "por"},
}  # fmt: skip


@pytest.mark.parametrize("model", EXPECTED)
def test_a_label_gets_the_code_that_it_means(model):
    assert {label: pick_code(label, CODES[model], "target_code") for label in EXPECTED[model]} == EXPECTED[model]


@pytest.mark.parametrize("model", ["nllb", "mbart50"])
def test_every_code_is_found_with_a_dash_too(model):
    assert [pick_code(code.replace("_", "-"), CODES[model], "target_code") for code in CODES[model]] == CODES[model]


def test_a_script_that_the_model_lacks_is_named():
    with pytest.raises(UnknownPair, match="Traditional.*nearest is 'zh_CN'"):
        pick_code("zh-TW", MBART50, "target_code")


@pytest.mark.parametrize("label", ["", "xx", "Klingon", "()", "zh-12345"])
def test_an_odd_label_is_an_error(label):
    with pytest.raises(HfKaError):
        pick_code(label, NLLB, "target_code")
