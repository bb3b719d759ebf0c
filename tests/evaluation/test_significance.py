from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from hf_ka.evaluation.significance import paired_bootstrap
from tests.tiny import sentences


def test_the_bootstrap_is_sacrebleus():
    references = sentences("de")[:60]
    before, after = ([line if i % n else "der Hund" for i, line in enumerate(references)] for n in (3, 4))
    stock = PairedTest([("a", before), ("b", after)], {"BLEU": BLEU()}, [references], "bs")()[1]["BLEU"]
    found = paired_bootstrap(before, after, references, "de")
    assert (found["p"], found["difference"]) == (stock[1].p_value, stock[1].score - stock[0].score)
    assert paired_bootstrap(before, before, references, "de")["p"] == 1
