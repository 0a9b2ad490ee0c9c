PYTHON ?= python3
VENV ?= .venv
# The release that the suite runs on.
TORCH ?= torch==2.13.0
TORCHES ?= 2.3.0 2.8.0 2.14.1
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: vsix test-editors demo test lint format install clean

## Repair a copy of a broken training script, and show the proofs.
demo: install
	rm -rf $(DEMO) && mkdir -p $(DEMO) && cp examples/train.py $(DEMO)
	$(BIN)/devfix fix --python $(BIN)/python --require-verified $(DEMO)
	diff -u examples/train.py $(DEMO)/train.py || [ $$? = 1 ]
	$(BIN)/devfix run --python $(BIN)/python --strict $(DEMO)/train.py

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

.PHONY: docs test-all-programs test-without-fixes

## Write the table of docs/rules.md from the catalogue.
docs: install
	$(BIN)/python docs/list_rules.py

## Execute every sample program, where `test` executes a seeded sample.
test-all-programs: install
	$(BIN)/python -m pytest tests/programs --all-programs $(ARGS)

## Switch off each rule's fix in turn, and fail unless the suite notices.
test-without-fixes: install
	$(BIN)/python tests/programs/without_fixes.py $(RULES)

## `devfix run` with Accelerate, transformers and Lightning, on one GPU and on two ranks.
.PHONY: test-frameworks
test-frameworks: install
	$(BIN)/python -m pip install --quiet accelerate transformers lightning scikit-learn
	$(BIN)/python -m pytest tests/frameworks $(ARGS)

## Package the VS Code extension as editors/vscode/devfix.vsix.
vsix:
	cd editors/vscode && npm ci --no-audit --no-fund && npm run package

## Drive real editors. Needs nvim, code-server and chromium on PATH.
test-editors: install vsix
	$(BIN)/python -m pip install --quiet playwright
	$(BIN)/python -m pytest editors/tests $(ARGS)

## The probes, tables and catalogue on the oldest, a middle and the newest torch. Needs micromamba.
.PHONY: test-torches
test-torches: $(TORCHES:%=build/torch-%/.installed)
	for version in $(TORCHES); do \
	    build/torch-$$version/bin/python -m pytest tests/cuda tests/rules/test_catalogue.py \
	        tests/rules/test_torch_tables.py $(ARGS) || exit; \
	done

build/torch-%/.installed: pyproject.toml
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge \
	    pip pytorch-cpu=$* numpy pytest pytest-asyncio
	$(@D)/bin/python -m pip install --quiet --editable .
	touch $@

## How the findings on public code differ from the last release's. Needs the network once.
.PHONY: compare
compare: install
	$(BIN)/python benchmarks/compare.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@

clean:
	rm -rf build dist .*_cache .hypothesis
