PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
EXAMPLE := example_project
EXAMPLE_HOME := $(EXAMPLE)/.teal
PORT ?= 3000
BENCH ?= run

# An empty DAGSTER_HOME keeps the history in the example's own folder, where `make dev` looks.
RUN_EXAMPLE := DAGSTER_HOME= $(BIN)/teal-dagster run --project-path $(EXAMPLE)

.PHONY: run test test-fast lint wheel dev bench

run: $(VENV)/.installed-base
	$(RUN_EXAMPLE)

# Many tests wait for a server or a lock, so four workers keep two cores busy.
test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 4 --dist loadgroup

test-fast: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy benchmarks
	$(BIN)/lint-imports

# Away from the checkout, so that only what the wheel holds can be found.
# It also runs a pipeline on the pure sqlglot, where the tests have the compiled one.
wheel: | $(BIN)/uv
	$(BIN)/uv build --quiet --wheel --clear --python $(BIN)/python
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
		$(BIN)/uv venv --quiet --python $(BIN)/python "$$scratch/venv" && \
		$(BIN)/uv pip install --quiet --python "$$scratch/venv" dist/*.whl && \
		cd "$$scratch" && venv/bin/teal-dagster init --project-path shop && \
		cp -R "$(CURDIR)/tests/wheel/." shop && \
		DAGSTER_HOME= venv/bin/teal-dagster run --project-path shop

dev: $(VENV)/.installed-ui $(EXAMPLE_HOME)/dagster.yaml
	DAGSTER_HOME="$(CURDIR)/$(EXAMPLE_HOME)" DAGSTER_DISABLE_TELEMETRY=1 \
		$(BIN)/dagster dev --workspace workspace.yaml --host 127.0.0.1 --port $(PORT)

# For example: make bench BENCH="run --models 200 --dbt-metadata"
bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(BENCH)

$(EXAMPLE_HOME)/dagster.yaml: | $(VENV)/.installed-base
	$(RUN_EXAMPLE)

# uv installs several times as fast as pip.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

# One stamp for each extra; "base" is the package with none. uv compiles no editable package, and where
# PYTHONDONTWRITEBYTECODE is set, every process would do so again.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.$(filter-out [base],[$*])'
	$(BIN)/python -m compileall -q teal_dagster
	@touch $@
