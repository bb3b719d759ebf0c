"""See what each strategy would do to the old and the new languages. Nothing is trained or saved.

python tokenization/compare_strategies.py --model MODEL --old en-de data/en-de --new en-uk data/en-uk
"""

import argparse

from hf_ka import substitute_vocabulary

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", required=True)
parser.add_argument("--old", nargs=2, action="append", required=True, metavar=("PAIR", "CORPUS"))
parser.add_argument("--new", nargs=2, action="append", required=True, metavar=("PAIR", "CORPUS"))
parser.add_argument("--strategies", nargs="+", default=["guarded", "entropy", "frequency", "expansion"])
options = parser.parse_args()

old = dict(options.old)
new = dict(options.new)

for strategy in options.strategies:
    _, _, report = substitute_vocabulary(options.model, old=old, new=new, strategy=strategy)
    print(report, end="\n\n")
