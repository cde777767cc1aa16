PYTHON ?= python3
BIN := .venv/bin
# In the order of their names, or the few long tests would come last and leave a core idle.
PYTEST := $(BIN)/pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-postgresql lint client-types install

demo: install
	$(BIN)/tuneloop demo

test: install
	$(PYTEST)

test-postgresql: install
	$(PYTEST) --postgresql $(TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

client-types: install
	$(BIN)/python client/generate_types.py

install: .venv/installed

.venv/installed: pyproject.toml client/pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]' --editable client
	touch $@
