PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check stub bench install

demo: install
	$(BIN)/compoundrl demo

test: install
	$(BIN)/pytest -n auto --dist worksteal

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stub: install
	$(BIN)/python tools/stub.py

bench: install
	$(BIN)/python benchmarks/run.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@
