"""A translator whose model is a function, behind a real tokenizer, so that the right output can be worked by hand."""

from hf_ka.models.codec import Codec
from hf_ka.models.decoding import Output, Translations
from hf_ka.models.directions import Direction
from hf_ka.translation import sentence_translator, translator
from tests.tiny import tiny

WORDS = {"Hello": "Hallo", "Save": "Speichern", "file": "Datei", "files": "Dateien", "dog": "Hund", "the": "der"}


def word_for_word(text):
    for english in sorted(WORDS, key=len, reverse=True):
        text = text.replace(english, WORDS[english])
    return text


def script_the_model(monkeypatch, function=word_for_word):
    """From now on every model writes `function(text)`. Returns the list of all that they are shown."""
    shown = []

    def decode(model, codec, texts, **settings):
        shown.extend(texts)
        return Translations([function(text) for text in texts], outputs=[Output()] * len(texts))

    monkeypatch.setattr(sentence_translator, "translate", decode)
    return shown


def ascii_translator(source="en", target="de", normalizer=None, words=(), **settings):
    """Its tokenizer is T5's kind, and like t5-small's it spells ASCII but for braces, `<` and the tilde.

    Each of the `words` has a token of its own.
    """
    model, tokenizer = tiny("t5")
    characters = {chr(code) for code in range(33, 127)} - set("{}<~") | set("▁äöüß") | {f"▁{word}" for word in words}
    pieces = [(piece, 0.0) for piece in ("<pad>", "</s>", "<unk>")] + [(piece, -1.0) for piece in sorted(characters)]
    tokenizer = type(tokenizer)(vocab=pieces, extra_ids=0)
    if normalizer:
        tokenizer.backend_tokenizer.normalizer = normalizer
    return translator.TextTranslator(model, Codec(model.config, tokenizer, Direction(source, target)), **settings)
