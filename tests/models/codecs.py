"""A short way to a codec from English, for the tests in this folder."""

from hf_ka.models.codec import Codec
from hf_ka.models.directions import resolve_direction


def codec_of(model, tokenizer, target="de", **marks):
    return Codec(model.config, tokenizer, resolve_direction(model.config, tokenizer, "en", target, **marks))
