PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
OLDEST ?= .venv-oldest
PYTEST_FLAGS := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: install demo test test-oldest lint benchmarks gpu-check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[all,dev]"
	touch $@

demo: install
	$(BIN)/unskew demo

test: install
	$(BIN)/pytest $(PYTEST_FLAGS)

# Installs the lowest version that pyproject.toml allows of each dependency, and the newest test tools.
$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip install --python $(OLDEST) --resolution lowest-direct --upgrade --editable ".[all]"
	$(OLDEST)/bin/uv pip install --python $(OLDEST) hypothesis playwright pytest pytest-xdist
	touch $@

test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest $(PYTEST_FLAGS)

.venv/peers: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[benchmarks]"
	touch $@

benchmarks: .venv/peers
	$(BIN)/python -m benchmarks

# Pretrains for MINUTES in all. With PIECE, it stops after that many minutes, and the next call continues.
MINUTES ?= 30
gpu-check: .venv/peers
	$(BIN)/python -m benchmarks.gpu_check --minutes $(MINUTES) $(if $(PIECE),--piece $(PIECE))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
