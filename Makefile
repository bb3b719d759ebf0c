PYTHON ?= python3
# One environment a target, so that the demo shows what a user's install has.
# torch goes in first, at the version that the tests were run with: `make demo TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0

# pip compiles nothing for the tests, which import a small part of what is installed. Python must cache that part.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

# On Linux, huge pages spare PyTorch most of its page faults.
demo: .venv-demo/installed
	THP_MEM_ALLOC_ENABLE=1 .venv-demo/bin/hf-ka demo

test: .venv-test/installed
	.venv-test/bin/pytest -q -n 2 --dist loadfile

lint: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

.venv-demo/installed: EXTRAS = demo
.venv-test/installed: EXTRAS = test,lint
.venv-test/installed: PIP_FLAGS = --no-compile
.venv-%/installed: setup.cfg
	@$(PYTHON) -c 'import sys; sys.exit("hf-ka needs Python 3.11 or later: set PYTHON=" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(PIP_FLAGS) '$(TORCH)'
	$(@D)/bin/pip install --quiet $(PIP_FLAGS) --editable '.[$(EXTRAS)]'
	touch $@
