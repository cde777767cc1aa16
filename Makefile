PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-postgresql lint client-types install

demo: install
	$(BIN)/tuneloop demo

test: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

test-postgresql: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --postgresql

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
