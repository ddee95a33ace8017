VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

# Each needs further servers or programs, or waits for long.
SUITES := test-cli test-generations test-field test-limits test-faults test-stores test-databases test-web \
	test-vendors test-monitoring test-browser test-servers test-milvus test-cluster test-benchmarks

.PHONY: install demo test $(SUITES) benchmark lint lock

install: .venv/installed

$(BIN)/pip: .python-version
	@command -v $(PYTHON) >/dev/null || { echo "freshdex needs Python $(VERSION): install it, or set PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/installed: $(BIN)/pip pyproject.toml requirements.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

$(SUITES): test-%: install
	$(BIN)/pytest tests/$*

benchmark: install
	$(BIN)/python -m benchmarks "$(REPOSITORY)" $(OPTIONS)
	$(BIN)/python -m benchmarks.commands "$(REPOSITORY)"
	for name in search sweep intake workers; do $(BIN)/python -m benchmarks.$$name || exit; done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	uv pip compile --quiet --universal --python-version $(VERSION) --all-extras --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml
