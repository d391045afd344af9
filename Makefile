PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-gpu lint

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev,llm]"
	touch $@

demo: .venv/.installed
	bash examples/demo.sh

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p tilecc

test: lint
	$(BIN)/lit --succinct --verbose tests/filecheck
	$(BIN)/pytest --quiet --numprocesses auto

test-gpu: .venv/.installed
	$(BIN)/pytest --quiet -m gpu
