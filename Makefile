VERSION := $(shell cat .python-version)
VERSIONED := python$(VERSION)
VENV_PYTHON := $(or $(PYTHON),$(if $(shell command -v $(VERSIONED)),$(VERSIONED),python3))
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --constraint constraints.txt
# tests/conftest.py groups the tests for the workers, and orders them.
PYTEST := $(BIN)/pytest --dist loadgroup --no-loadscope-reorder

# For `make gpu` and `make wheels`: see "The GPU" in docs/performance.md. CUDA names an extra.
DEVICE ?= gpu
OUT ?= runs/gpu
WHEELS ?= wheels
CUDA ?= cuda
GPU_PACKAGES := '.[$(CUDA),robots]' pytest
OFFLINE := --no-index --find-links $(WHEELS)
WHEEL_FILES := $(wildcard $(WHEELS)/*.whl)

.PHONY: train test test-slow test-exhaustive gpu wheels lint constraints

train: .venv/.base
	$(BIN)/headrace train --env ant $(ARGS)

test: .venv/.dev
	$(PYTEST) -n 2 -m "not slow" $(ARGS)

# Many of these mostly wait for other processes.
test-slow: .venv/.dev
	$(PYTEST) -n 3 -m "slow and not exhaustive" $(ARGS)

test-exhaustive: .venv/.dev
	$(PYTEST) -n 2 -m exhaustive $(ARGS)

# With wheels, it installs from them alone. With none it installs nothing, and uses what is there.
ifneq ($(WHEEL_FILES),)
gpu: .venv/.gpu
gpu: RUN := $(BIN)/python
else
gpu: RUN := $(firstword $(wildcard $(BIN)/python) $(PYTHON) python3)
endif
gpu:
	PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" \
		$(RUN) benchmarks/gpu_stages.py --device $(DEVICE) --out "$(OUT)" $(STAGE)

# All that `make gpu` installs, for this Python and platform. The last two build an editable Headrace.
wheels: .venv/.base
	$(BIN)/python -m pip wheel --quiet --wheel-dir $(WHEELS) --constraint constraints.txt \
		$(GPU_PACKAGES) uv hatchling editables

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: .venv/.base
	$(BIN)/uv pip compile pyproject.toml --all-extras --quiet \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

# This replaces a .venv of another Python.
$(BIN)/$(VERSIONED):
	@$(VENV_PYTHON) -c 'import sys; sys.version.startswith("$(VERSION).") or sys.exit("Headrace needs Python $(VERSION). Name one: make PYTHON=/path/to/$(VERSIONED)")'
	$(VENV_PYTHON) -m venv --clear .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/$(VERSIONED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable '.[dev,cluster,gymnasium,playground,robots,s3,sweep,video,wandb]'
	touch $@

.venv/.gpu: pyproject.toml constraints.txt $(WHEEL_FILES) | $(BIN)/$(VERSIONED)
	$(BIN)/python -m pip install --quiet $(OFFLINE) --constraint constraints.txt uv
	$(INSTALL) $(OFFLINE) --editable $(GPU_PACKAGES)
	touch $@
