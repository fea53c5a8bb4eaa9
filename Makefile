PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --constraint constraints.txt
# tests/conftest.py groups the tests for the workers, and orders them.
PYTEST := $(BIN)/pytest --dist loadgroup --no-loadscope-reorder

.PHONY: train test test-slow gpu lint constraints

train: .venv/.base
	$(BIN)/headrace train --env ant $(ARGS)

test: .venv/.dev
	$(PYTEST) -n 2 -m "not slow" $(ARGS)

# Many of these mostly wait for other processes.
test-slow: .venv/.dev
	$(PYTEST) -n 3 -m slow $(ARGS)

# It installs nothing, so that it runs on a bare GPU machine: JAX, flax, optax, NumPy and pytest.
gpu: RUN := $(firstword $(wildcard $(BIN)/python) $(PYTHON))
gpu:
	$(RUN) -m headrace.tools.bench_learner
	$(RUN) -m pytest --noconftest -m gpu $$(grep -rl --include='*.py' mark.gpu tests)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One set of pins serves Python 3.11 and 3.12.
constraints: .venv/.base
	$(BIN)/uv pip compile pyproject.toml --all-extras --python-version 3.11 --quiet \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

.venv/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info[:2] in ((3, 11), (3, 12)) or sys.exit("Headrace needs Python 3.11 or 3.12. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable '.[dev,cluster,gymnasium,playground,robots,s3,video,wandb]'
	touch $@
