PYTHON ?= python3
BIN := .venv/bin
# Folders too, so that deleting a file also causes a rebuild.
SOURCES := pyproject.toml setup.py $(shell find src/neartime -name __pycache__ -prune -o -print)

.PHONY: install demo test test-oldest lint bench dist clean

install: .venv/.neartime

demo: install
	$(BIN)/python examples/demo.py

test: install .venv/.extra-test
	$(BIN)/pytest -q

# The driver's tests again, interpreted, on the oldest Dask that is supported.
test-oldest:
	$(PYTHON) -m venv build/oldest
	NEARTIME_INTERPRETED=1 build/oldest/bin/pip install -q -e '.[test]' 'distributed==2026.1.*'
	build/oldest/bin/pytest -q tests/attach tests/live/test_existing_cluster.py

lint: install .venv/.extra-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install .venv/.extra-test .venv/.extra-bench
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m benchmarks --publish

dist: .venv/.pip
	$(BIN)/pip install -q build
	$(BIN)/python -m build

clean:
	rm -rf .venv build dist src/*.egg-info

.venv/.pip:
	$(PYTHON) -m venv .venv
	touch $@

# The package is copied into .venv with its compiled modules, and again after any edit, so a stale
# build never shadows the source.
.venv/.neartime: .venv/.pip $(SOURCES)
	@echo "Installing Neartime into .venv; compiling its core takes about a minute."
	rm -rf build
	$(BIN)/pip install -q .
	touch $@

.venv/.extra-%: .venv/.pip pyproject.toml
	$(BIN)/python -c 'import tomllib; extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]; print(*extras["$*"], sep="\n")' > $@.txt
	$(BIN)/pip install -q -r $@.txt
	touch $@
