import io
import sys

import pytest

from hf_ka.progress import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_bars_are_for_a_terminal_and_not_for_a_log(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with progress(desc="Training", total=3) as bar:
        bar.refresh()
    assert ("Training" in stream.getvalue()) == is_terminal
