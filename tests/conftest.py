import gc
import logging
import os
from pathlib import Path

import pytest

# Test processes run side by side, and tiny models gain nothing from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TQDM_DISABLE", "1")

# Libraries read those variables when they are imported, so this import comes after them.
from tests.hub_fixtures import hub, trained, unplug  # noqa: F401


def pytest_collection_finish():
    """Each stage collects garbage, and would walk through all that the imports made."""
    gc.freeze()


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")


def pytest_runtest_logfinish():
    """Tests import more and fill caches, so set aside what each leaves alive."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("the corpora and models in ../shared are absent")
    return folder


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """Folders of tiny models, trained when first asked for: student, good, foreign (a T5) and random."""
    from tests.runs import Zoo

    return Zoo(tmp_path_factory.mktemp("zoo"))


@pytest.fixture(autouse=True)
def own_logger():
    """A command turns our messages on, and the next test must not inherit that."""
    yield
    logger = logging.getLogger("hf_ka")
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)
