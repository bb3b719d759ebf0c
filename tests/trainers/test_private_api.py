"""Whatever we use of the stock Trainer that transformers does not promise to keep. An upgrade fails here, by name."""

import ast
import inspect
from pathlib import Path

import pytest
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

import hf_ka
from tests.tiny import tiny

# The private methods that we override or call, and the parameters that each must begin with.
METHODS = {
    "_get_num_items_in_batch": ["batch_samples", "device"],
    "_get_output_dir": ["trial"],
    "_hp_search_setup": ["trial"],
    "_issue_warnings_after_load": ["load_result"],
    "_load_from_checkpoint": ["resume_from_checkpoint"],
    "_load_optimizer_and_scheduler": ["checkpoint"],
    "_save_optimizer_and_scheduler": ["output_dir"],
}
ATTRIBUTES = {"_train_batch_size"}
ARGUMENTS = {"_n_gpu"}


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return Seq2SeqTrainer(tiny()[0], Seq2SeqTrainingArguments(str(tmp_path_factory.mktemp("stock")), use_cpu=True))


@pytest.mark.parametrize("name", METHODS)
def test_the_private_method_is_still_there(name):
    parameters = list(inspect.signature(getattr(Seq2SeqTrainer, name)).parameters)[1:]
    assert parameters[: len(METHODS[name])] == METHODS[name]


@pytest.mark.parametrize("name", sorted(ATTRIBUTES | ARGUMENTS))
def test_the_private_attribute_is_still_there(stock, name):
    assert hasattr(stock.args if name in ARGUMENTS else stock, name)


def test_saving_a_checkpoint_still_says_that_it_is_internal():
    assert "_internal_call" in inspect.signature(Seq2SeqTrainer.save_model).parameters


def test_the_lists_are_complete(stock):
    package = Path(hf_ka.__file__).parent
    used = set()
    for file in [*(package / "trainers").glob("*.py"), package / "steps/training.py"]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Attribute):
                used.add(node.attr)
            elif isinstance(node, ast.FunctionDef):
                used.add(node.name)

    private = {name for name in used if name.startswith("_") and not name.startswith("__")}
    assert private & {*dir(stock), *dir(stock.args)} == METHODS.keys() | ATTRIBUTES | ARGUMENTS
