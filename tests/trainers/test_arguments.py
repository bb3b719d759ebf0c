import pytest

from hf_ka.trainers.arguments import changed
from tests.runs import arguments


def test_a_changed_copy_leaves_the_original(tmp_path):
    args = arguments(tmp_path, alpha=0.3)
    other = changed(args, alpha=0.5, max_steps=2)
    assert (args.alpha, args.max_steps, other.alpha, other.max_steps) == (0.3, -1, 0.5, 2)


def test_a_misspelt_setting_is_an_error(tmp_path):
    with pytest.raises(TypeError, match="no setting max_step"):
        changed(arguments(tmp_path), max_step=2)
