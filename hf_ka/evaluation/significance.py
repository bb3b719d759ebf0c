"""Whether one system's lead over another is more than chance."""

from sacrebleu.metrics import CHRF
from sacrebleu.significance import PairedTest, Result

from hf_ka.history.records import Comparison
from hf_ka.metrics import Quality, bleu_for


def paired_bootstrap(
    before: list[str], after: list[str], references: list[str], target_lang: str, quality: Quality = "bleu"
) -> Comparison:
    """The difference in BLEU, or in chrF if that is Q, and its p-value from 1,000 resamplings of the sentences."""
    name = "chrf" if quality == "chrf" else "bleu"
    metric = CHRF() if name == "chrf" else bleu_for(target_lang)
    signatures, scores = PairedTest([("before", before), ("after", after)], {name: metric}, [references], "bs")()

    ((title, signature),) = signatures.items()
    old, new = (result for result in scores[title] if isinstance(result, Result))
    # sacreBLEU counts resamplings that exceed the difference, so two equal systems would get its lowest p.
    p = 1.0 if new.score == old.score or new.p_value is None else float(new.p_value)
    return Comparison(metric=name, difference=new.score - old.score, p=p, signature=str(signature))
