PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test check secrets

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[worker,dev]'
	touch $@

demo: export CHARTLENS_HOME = $(CURDIR)/.demo
demo: $(INSTALLED)
	$(BIN)/chartlens models fetch HuggingFaceTB/SmolLM3-3B
	rm -rf .demo
	mkdir -m 700 .demo
	$(BIN)/chartlens screen examples/notes.csv --table --out .demo/results.jsonl
	$(BIN)/chartlens audit verify --embedded

test: $(INSTALLED)
	.ci/install-programs
	$(BIN)/chartlens models fetch HuggingFaceTB/SmolLM2-135M-Instruct
	$(BIN)/chartlens models fetch sentence-transformers/all-MiniLM-L6-v2
	PATH="$$PATH:$(CURDIR)/.venv/programs/bin" $(BIN)/pytest

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

secrets:
	deploy/make-secrets secrets
