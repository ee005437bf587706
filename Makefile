PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo console test check secrets

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[worker,dev]'
	touch $@

demo console: export CHARTLENS_HOME = $(CURDIR)/.demo
demo: $(INSTALLED)
	$(BIN)/chartlens models fetch HuggingFaceTB/SmolLM3-3B
	rm -rf .demo
	mkdir -m 700 .demo
	$(BIN)/chartlens screen examples/notes.csv --table --out .demo/results.jsonl
	$(BIN)/chartlens audit verify --embedded

console: $(INSTALLED)
	test -e .demo/results.jsonl || $(MAKE) demo
	test -e .demo/clinic.jsonl || $(BIN)/chartlens screen examples/clinic.csv --out .demo/clinic.jsonl
	$(BIN)/chartlens cohort facts examples/facts.csv --embedded
	$(BIN)/chartlens cohort run heart-failure-trial --date 2025-05-01 --embedded
	$(BIN)/chartlens cohort run diabetes-outreach --date 2025-05-01 --embedded
	$(BIN)/chartlens console

test: $(INSTALLED)
	.ci/install-programs
	$(BIN)/chartlens models fetch HuggingFaceTB/SmolLM2-135M-Instruct
	$(BIN)/chartlens models fetch sentence-transformers/all-MiniLM-L6-v2
	PATH="$$PATH:$(CURDIR)/.venv/programs/bin" OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

secrets:
	deploy/make-secrets secrets
