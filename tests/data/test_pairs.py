import pytest

from hf_ka.data import load_parallel
from hf_ka.data.pairs import corpus_digest, count_overlap, hold_out, iter_pairs
from hf_ka.errors import HfKaError
from tests.data.corpora import PAIRS, WRITERS, pairs_of


def corpus(pairs):
    return load_parallel(pairs, "en", "de")


def test_batches_follow_a_selection():
    batches = list(iter_pairs(corpus([(str(n), str(-n)) for n in range(9)]).select([7, 2, 5]), "en", "de", 2))
    assert batches == [(["7", "2"], ["-7", "-2"]), (["5"], ["-5"])]


def test_the_digest_follows_the_content_and_not_the_format():
    def digest(source):
        return corpus_digest(corpus(source), "en", "de")

    assert digest(WRITERS["tmx"](PAIRS)) == digest(PAIRS) != digest(PAIRS[::-1])
    assert digest([("ab", "c")]) != digest([("a", "bc")])


def test_dev_sentences_in_train_are_counted_in_a_warning(caplog):
    train = corpus([*PAIRS, *PAIRS])
    dev = corpus([PAIRS[0], (PAIRS[1][0].upper(), "anders"), ("new", "neu")])
    assert count_overlap(train, dev.select([2]), "en", "de", "test") == 0
    assert not caplog.messages
    assert count_overlap(train, dev, "en", "de", "dev") == 2
    assert "2 of 3 dev sentences are also in train" in caplog.text


@pytest.mark.parametrize(("rows", "held"), [(2, 1), (50, 10), (800, 100), (3000, 300), (12_000, 1000)])
def test_the_dev_set_has_a_sensible_size(rows, held):
    train, dev = hold_out(corpus([(f"a{number}", "b") for number in range(rows)]), 0)
    assert (len(train), len(dev)) == (rows - held, held)


def test_the_dev_set_is_seeded_and_no_source_of_it_stays_in_train():
    whole = corpus([(f"a{number % 150}", f"b{number}") for number in range(300)])
    train, dev = map(pairs_of, hold_out(whole, 1))
    assert dev == pairs_of(hold_out(whole, 1)[1]) != pairs_of(hold_out(whole, 2)[1])
    held = {source for source, _ in dev}
    assert len(held) == len(dev) == 60
    assert train == [pair for pair in pairs_of(whole) if pair[0] not in held]


def test_one_repeated_sentence_cannot_be_split():
    with pytest.raises(HfKaError, match="--dev"):
        hold_out(corpus([PAIRS[0]] * 10), 0)
