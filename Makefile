PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-gpu lint rules filecheck

.venv/.installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev,llm]"
	touch $@

demo: .venv/.installed
	bash examples/demo.sh

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
ifneq ($(wildcard tilecc/compiler/__init__.py),)
	$(BIN)/mypy -p tilecc
else # mypy needs the links, so in a tree without them it checks a copy.
	rm -rf build/typed && mkdir -p build/typed && cp -R pyproject.toml tilecc build/typed
	cd build/typed/tilecc && rm -f compiler runtime && cp -R ../../../compiler ../../../runtime .
	cd build/typed && ../../$(BIN)/mypy -p tilecc
endif

rules: .venv/.installed
	$(BIN)/python tests/legality/remove_rules.py

filecheck: .venv/.installed
	$(BIN)/lit --succinct --verbose tests/filecheck

test: .venv/.installed
	$(MAKE) --jobs=2 lint rules filecheck
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

test-gpu: .venv/.installed
	$(BIN)/pytest --quiet -m gpu
