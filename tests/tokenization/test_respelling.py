import itertools
import random

import pytest

from hf_ka.errors import HfKaError
from hf_ka.tokenization import respell
from hf_ka.tokenization.respelling import min_cost


def spellings(text):
    for cuts in itertools.product([False, True], repeat=len(text) - 1):
        ends = [0, *(i for i, cut in enumerate(cuts, 1) if cut), len(text)]
        yield [text[a:b] for a, b in itertools.pairwise(ends)]


@pytest.mark.parametrize("split", [False, True])
def test_algorithm_1_equals_brute_force(split):
    draw = random.Random(0)
    for _ in range(400):
        vocabulary = {"".join(draw.choices("abc", k=draw.randint(1, 4))) for _ in range(draw.randint(1, 25))}
        text = "".join(draw.choices("abc", k=draw.randint(2, 8)))

        def cost(parts, vocabulary=vocabulary):
            return sum(part not in vocabulary for part in parts), len(parts)

        fewest_parts = 2 if split else 1
        possible = [parts for parts in spellings(text) if all(part in vocabulary or len(part) == 1 for part in parts)]
        allowed = [parts for parts in possible if len(parts) >= fewest_parts]

        found = min_cost(text, vocabulary, split=split)
        assert found in allowed
        assert cost(found) == min(map(cost, allowed))


def test_forward_matching_is_greedy_where_minimum_cost_is_not():
    vocabulary = {"a", "b", "c", "d", "ab", "bcd"}
    assert respell(["abcd"], vocabulary) == ["a", "bcd"]
    assert respell(["abcd"], vocabulary, "forward") == ["ab", "c", "d"]


@pytest.mark.parametrize("method", ["min_cost", "forward"])
def test_only_evicted_pieces_are_respelled(method):
    assert respell(["a", "b", "axb", "</s>"], {"a": 0, "b": 1, "ab": 2, "</s>": 3}, method) == [*"abaxb", "</s>"]


def test_mistakes_are_named():
    with pytest.raises(HfKaError, match="min_cost or forward"):
        respell(["a"], {"a"}, "backward")
    with pytest.raises(HfKaError, match="list of pieces"):
        respell("a b", {"a"})
