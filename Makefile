PYTHON ?= python3
BIN := .venv/bin

.PHONY: lab test test-slow check js bench

lab: .venv/lab.done
	$(BIN)/jupyter lab notebooks/quickstart.ipynb $(ARGS)

# The model uses every core, so its tests run alone.
test: .venv/test.done
	$(BIN)/pytest -m "not engine and not slow" -n 2 --dist loadgroup
	$(BIN)/pytest -m "engine and not slow"

test-slow: .venv/test.done
	$(BIN)/pytest -m "not engine and slow" -n 2 --dist loadgroup
	$(BIN)/pytest -m "engine and slow"

# These two need Node.
check: .venv/dev.done js/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd js && npm run --silent check

js: js/node_modules
	cd js && npm run --silent format && npm run --silent build

bench: .venv/bench.done
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.tables
	$(BIN)/python -m benchmarks.results
	$(BIN)/python -m benchmarks.context $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/%.done
.venv/%.done: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[$*]"
	touch $@

js/node_modules: js/package-lock.json
	cd js && npm ci
	touch $@
