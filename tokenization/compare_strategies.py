"""See what each strategy would do to the old and the new languages. Nothing is trained or saved.

python tokenization/compare_strategies.py --model MODEL --old en-de data/en-de --new en-uk data/en-uk
"""

import argparse

from hf_ka import substitute_vocabulary

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", required=True)
for name in ("old", "new"):
    parser.add_argument(f"--{name}", nargs=2, action="append", required=True, metavar=("PAIR", "CORPUS"))
parser.add_argument("--strategies", nargs="+", default=["guarded", "entropy", "frequency", "expansion"])
given = parser.parse_args()

for strategy in given.strategies:
    *_, report = substitute_vocabulary(given.model, old=dict(given.old), new=dict(given.new), strategy=strategy)
    print(report, end="\n\n")
