"""The sources of made-up pairs, in the order in which their pairs follow the user's own."""

from hf_ka.synthetic.better import BetterTranslations
from hf_ka.synthetic.protocol import PairSource
from hf_ka.synthetic.spliced import SplicedSources
from hf_ka.synthetic.unlabelled import UnlabelledText

PAIR_SOURCES: list[PairSource] = [
    BetterTranslations(),
    UnlabelledText(),
    SplicedSources(),
]
