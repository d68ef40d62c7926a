PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
# The keys of profiles/default, whose use Snakemake would announce even when it is quiet.
QUIET := --quiet all --workflow-profile none --cores all --scheduler greedy --rerun-triggers mtime params --rerun-incomplete

.PHONY: demo laptop test test-all test-learning lint install

demo: install
	@echo "Two small models will learn to pronounce English words. On two cores this takes about four minutes."
	@$(BIN)/snakemake demo $(QUIET) || { echo "The demo stopped. '$(BIN)/snakemake demo' carries on, and shows every message."; exit 1; }
	@$(BIN)/fmseq show g2p --brief

laptop: install
	@echo "This takes about two hours on two cores. Ctrl-C is safe; run it again to carry on."
	$(BIN)/snakemake laptop --configfile config/laptop.yaml --quiet rules host
	@for task in g2p tatoeba; do $(BIN)/fmseq show $$task --configfile config/laptop.yaml || exit; done

test: install
	$(PYTEST) --numprocesses 2 -m 'not slow'

# The slow tests often wait for other programs, so more workers than cores pay.
test-all: install
	$(PYTEST) --numprocesses 4 -m 'not learning'

test-learning: install
	$(BIN)/pytest --numprocesses 2 -m learning

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakemake --lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("fmseq needs Python 3.11 or later; name one, as in: make demo PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster,dev]'
	touch $@
