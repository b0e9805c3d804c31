PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs

demo: .venv/base
	mkdir -p build
	$(BIN)/separatrix train examples/data/penguins.csv --target species -o build/penguins.model
	$(BIN)/separatrix predict build/penguins.model examples/data/penguins.csv --keep species -o build/penguins.csv
	head -n 4 build/penguins.csv

# With that setting glibc fills fresh memory with huge numbers, so that reading it shows.
test: .venv/dev
	MALLOC_PERTURB_=128 $(BIN)/pytest -q -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in build/site.
docs: .venv/docs
	$(BIN)/mkdocs build

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv/docs: .venv/base
	$(BIN)/pip install -q -e ".[docs]"
	touch $@
