PYTHON ?= python3
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
# In the order of their names, or the few long tests would come last and leave a core idle.
PYTEST := $(BIN)/pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo cpu-torch test test-all test-postgresql lint client-types install

# `install` is not a prerequisite, or `make -j` would run it beside `cpu-torch`.
demo: cpu-torch
	@$(MAKE) --no-print-directory install
	$(BIN)/tuneloop demo

# On Linux, PyPI's torch brings gigabytes of CUDA, which are of no use without an NVIDIA GPU.
cpu-torch:
	@if [ -n "$(TORCH_CPU_INDEX)" ] && [ ! -e .venv/installed ] && [ "$$(uname -s)" = Linux ] \
		&& ! nvidia-smi -L >/dev/null 2>&1; then \
		echo "There is no NVIDIA GPU, so torch's CPU build is tried first."; \
		$(PYTHON) -m venv .venv || exit; \
		$(BIN)/pip install --quiet --no-deps --retries 1 --timeout 15 \
			--index-url "$(TORCH_CPU_INDEX)" "$$(grep ^torch== constraints.txt)" \
			|| echo "The CPU build could not be installed, so the ordinary one will be, with CUDA."; \
	fi

test: install
	$(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m slow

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
