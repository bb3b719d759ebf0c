"""Dev scores, before any training, of the Hub models and languages that the demo could use.

python -m benchmarks.demo_choice
"""

from benchmarks.small import markdown
from hf_ka import load_parallel
from hf_ka.cli.demo import messages_of, part
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Scorer
from hf_ka.models.codec import codec_for
from hf_ka.models.loading import model_and_tokenizer

LANGUAGES = ("de", "fr", "ro")
DEV = range(0, 10)  # hundredths of the messages, all of which are dev in the demo too

if __name__ == "__main__":
    dev = {lang: load_parallel(part(messages_of("django", lang), DEV), "en", lang) for lang in LANGUAGES}
    rows = [["Dev BLEU / chrF", *(f"{lang} ({len(dev[lang])})" for lang in LANGUAGES)]]
    for name in ("google/flan-t5-small", "google-t5/t5-small"):
        model, tokenizer = model_and_tokenizer(name)
        codecs = {lang: codec_for(model.config, tokenizer, f"en-{lang}") for lang in LANGUAGES}
        sets = {lang: EvalSet.of(codecs[lang], dev[lang]) for lang in LANGUAGES}
        scores = Scorer("bleu", 1, 64).evaluate(model, sets).scores["pairs"]
        rows.append([name, *(f"{scores[lang]['bleu']:.1f} / {scores[lang]['chrf']:.1f}" for lang in LANGUAGES)])
    print(markdown(rows))
