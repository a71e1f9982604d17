# Another Python or torch: make demo PYTHON=python3.12 TORCH=torch==2.14.1
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test lint install wheel-test

demo: install
	$(BIN)/mrsynth demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A wheel, in a clean environment outside the checkout, runs the demo with the weights that it holds.
wheel-test:
	set -e; home=$$(mktemp -d); trap 'rm -rf "$$home"' EXIT; $(PYTHON) -m venv "$$home/env"; \
	"$$home/env/bin/pip" wheel --quiet --no-deps --wheel-dir "$$home" .; cd "$$home"; \
	env/bin/pip install --quiet --no-compile "$(TORCH)" mrsynth-*.whl; env/bin/mrsynth demo; test -s demo/report.html

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps fastmri==0.3.0
	touch $@
