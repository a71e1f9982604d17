# uv finds or fetches the Python that .python-version names. Where uv is missing, pip puts it in .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)
PYTHON := $(shell cat .python-version)
BIN := .venv/bin
# uv compiles no bytecode, so Python must keep its own, or every start compiles torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test gpu lint install wheel-test git-test

demo: install
	$(BIN)/mrsynth demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses=logical --maxprocesses=4 --dist=loadfile

gpu: install
	$(BIN)/pytest -m gpu
	$(BIN)/python tools/time_devices.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Each installs mrsynth alone in a clean environment outside the checkout, and runs the demo there.
wheel-test: FETCH = "$$uv" build --quiet --wheel --out-dir . "$(CURDIR)"; package=$$(echo mrsynth-*.whl)
git-test: FETCH = package="git+file://$(CURDIR)"
wheel-test git-test: | $(UV)
	set -e; uv=$$(realpath $(UV)); home=$$(mktemp -d); trap 'rm -rf "$$home"' EXIT; cd "$$home"; $(FETCH); \
	"$$uv" venv --quiet --python $(PYTHON) env; "$$uv" pip install --quiet --python env "$$package"; \
	env/bin/mrsynth demo; test -s demo/report.html

install: .venv/installed

.venv/installed: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear --seed --python $(PYTHON) .venv
	$(UV) pip install --quiet --python .venv --editable ".[dev]"
	$(UV) pip install --quiet --python .venv --no-deps fastmri==0.3.0
	touch $@

$(UV):
	python3 -m pip install --quiet --target .uv uv
