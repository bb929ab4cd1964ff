# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN = .venv/bin
# Packages are installed without bytecode, which is quicker, so let Python keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs package bench

demo: .venv/.has-base
	$(BIN)/texels demo

test: .venv/.has-test
	$(BIN)/pytest -q -n auto

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.has-docs
	$(BIN)/mkdocs build -q

package: .venv/.has-lint
	rm -rf dist
	$(BIN)/python -m build > /dev/null
	PYTHON=$(PYTHON) tests/check_package.sh dist/*.whl

bench: .venv/.has-peers
	for script in $(filter-out %/harness.py %peers.py,$(wildcard benchmarks/*.py)); do \
		$(BIN)/python $$script || exit; done

.venv/.has-base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --no-compile -e .
	touch $@

.venv/.has-%: .venv/.has-base
	$(BIN)/python -m pip install -q --no-compile -e ".[$*]"
	touch $@
