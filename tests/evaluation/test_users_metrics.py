"""A function or an outside command as the metric that decides."""

import shlex
import sys

import pytest

from hf_ka import HfKaError
from hf_ka.evaluation.metric_command import MetricCommand
from hf_ka.metrics import corpus_scores
from tests.runs import run

SHARED_WORDS = """
import json, sys
for line in sys.stdin:
    row = json.loads(line)
    assert row["src"]
    print(10 * len(set(row["mt"].split()) & set(row["ref"].split())))
"""


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


@pytest.mark.parametrize(
    "metric, expected",
    [
        (lambda hypotheses, references: len(references[0]), 2),
        (lambda hypotheses, references, scale=10: scale * len(references[0]), 20),
        (lambda hypotheses, references, originals: len(originals[0]), 3),
        (lambda hypotheses, references, *, sources=None: len(sources[0]), 3),
        (lambda *texts: len(texts), 2),
    ],
)
def test_a_function_gets_the_sources_only_if_it_asks(metric, expected):
    assert corpus_scores(["h"], ["rr"], ["sss"], "de", metric)["score"] == expected


def test_any_text_reaches_the_command_whole():
    metric = MetricCommand(python("import json, sys\nfor line in sys.stdin: print(len(json.loads(line)['mt']))"))
    texts = ["a\nb", "Łódź\u2028😀", "", '"\t\\', "a\nb"]
    assert metric.sentence_scores(texts, texts, texts) == [3, 6, 0, 3, 3]


@pytest.mark.parametrize(
    "command, message",
    [
        ("./no-such-program", "cannot be started"),
        ("'open", "cannot be read"),
        (" ", "is empty"),
        (python("raise SystemExit('no licence')"), "status 1. no licence"),
        (python("print(1)"), "gave 1 scores for 2 sentences"),
        (python("print('Loading...')"), "printed 'Loading...'"),
        (python("print('nan'); print(1)"), "one finite number a line"),
    ],
)
def test_a_command_that_fails_is_named(command, message):
    with pytest.raises(HfKaError, match=message):
        MetricCommand(command).sentence_scores(["a", "b"], ["a", "b"], ["a", "b"])


def test_a_command_decides_and_is_not_published(tmp_path, zoo):
    def shared_words(hypotheses, references):
        counts = [len(set(one.split()) & set(other.split())) for one, other in zip(hypotheses, references, strict=True)]
        return 10 * sum(counts) / len(counts)

    result = run(tmp_path / "a", zoo.student, metric_command=python(SHARED_WORDS))
    by_function = run(tmp_path / "b", zoo.student, metric=shared_words)
    assert result.verdict == "better" and result.verdict.sets[1]["after"] == pytest.approx(
        by_function.verdict.sets[1]["after"]
    )
    assert sys.executable not in (tmp_path / "a/history.json").read_text()
    with pytest.raises(HfKaError, match="Changed: metric_command"):
        run(tmp_path / "a", zoo.student, metric_command=python(SHARED_WORDS + "\n"))
