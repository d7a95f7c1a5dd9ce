# `make demo` and `make test` each set up .venv by themselves. They need Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-long test-arm lint wheel

demo: .venv/train
	$(BIN)/firstword demo

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

test-long: .venv/dev
	$(BIN)/pytest -m long

test-arm: .venv/dev .venv/arm/python
	FIRSTWORD_TEST_ARM=$(CURDIR)/.venv/arm/python $(BIN)/pytest tests/runtime/engines/test_instructions.py -k emulated

.venv/arm/python: | .venv/dev
	rm -rf $(@D) && mkdir $(@D) && tests/arm_python.sh $(@D)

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
