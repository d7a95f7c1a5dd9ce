# `make demo` and `make test` each set up .venv by themselves. They need Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint wheel

demo: .venv/train
	$(BIN)/firstword demo

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/dev
	$(BIN)/python tests/check_wheel.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/train: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[train,serve]'
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[train,serve,dev]'
	touch $@ .venv/train
