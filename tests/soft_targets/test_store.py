import shutil
from collections import namedtuple

import numpy as np
import pytest
import torch

from hf_ka import HfKaError
from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.soft_targets import store as module
from hf_ka.soft_targets.outputs import student_outputs
from hf_ka.soft_targets.store import Store, record_type
from tests.runs import PLAIN_STEP, trained
from tests.tiny import pairs, tiny

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(module, "_SHARD_TOKENS", 100)


def store_of(folder, kind="compact", seed=0, stop=40, size=120):
    model, tokenizer = tiny(seed=seed, size=size)
    corpus = build_corpus(pairs(0, stop), model.config, tokenizer, CorpusSettings("en-de"))
    return Store(student_outputs(model, corpus, CPU), kind, folder)


@pytest.mark.parametrize("columns", [10, 3836, 65536, 65537, 256206])
def test_a_compact_record_fits_128_bytes_and_its_ids(columns):
    record = record_type("compact", columns, 1024)
    assert record.itemsize <= 128 and np.iinfo(record["ids"].base).max >= columns - 1


def test_rows_come_back_in_any_order_and_the_model_is_dropped(tmp_path):
    store, rows = store_of(tmp_path, "exact"), np.array([39, 0, 17, 17, 5])
    expected = store.outputs.states(rows)
    store.fill(store.missing())
    assert store.outputs.model is None and len(list(store.folder.iterdir())) > 3
    torch.testing.assert_close(store.target(rows).states, expected)


def test_torn_shards_are_refilled_and_whole_ones_kept(tmp_path):
    store = store_of(tmp_path)
    store.fill(store.missing())
    shards = sorted(store.folder.iterdir())
    whole = [shard.read_bytes() for shard in shards]
    shards[0].write_bytes(whole[0][:-50])
    shards[2].write_bytes(whole[2][:200] + bytes(64) + whole[2][264:])
    shards[3].unlink()
    again = store_of(tmp_path)
    assert again.missing() == [0, 2, 3]
    again.fill(again.missing())
    assert [shard.read_bytes() for shard in shards] == whole


def test_other_weights_data_tokenizer_or_kind_is_another_store(tmp_path):
    changes = ({}, {}, {"seed": 1}, {"stop": 41}, {"size": 90}, {"kind": "exact"})
    stores = [store_of(tmp_path, **change) for change in changes]
    assert len({store.folder for store in stores}) == 5
    stores[0].fill(stores[0].missing())
    shutil.copytree(stores[0].folder, stores[2].folder)
    assert stores[1].missing() == [] and len(stores[2].missing()) == len(list(stores[0].folder.iterdir()))


def test_disk_space_is_checked_first(tmp_path, zoo, monkeypatch):
    teacher = zoo.good
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(HfKaError, match="set store to live"):
        trained(tmp_path, *tiny(), teacher, store="compact", **PLAIN_STEP)
    assert not list(tmp_path.rglob("shard*"))


def test_the_default_follows_the_run_and_is_kept_on_resume(tmp_path, zoo):
    assert trained(tmp_path / "a", *tiny(), zoo.good, num_train_epochs=2).stage_facts["store"] == "compact"
    assert trained(tmp_path, *tiny(), zoo.good, num_train_epochs=1).stage_facts["store"] == "live"
    assert trained(tmp_path, *tiny(), zoo.good, num_train_epochs=2, resume=True).stage_facts["store"] == "live"
