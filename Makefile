PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# The tests start hundreds of Pythons, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-live lint format bench bench-auto bench-languages bench-fixes bench-releases soak

demo: .venv/base
	@if [ "$$(uname)" = Linux ] && ! $(BIN)/python -c 'from loopbox.sandbox.engines import connect; connect("docker")' 2>/dev/null; \
	then echo "No Docker engine answers, so the demo runs in bubblewrap."; $(BIN)/loopbox demo --engine bubblewrap; \
	else $(BIN)/loopbox demo; fi

# Tests mostly wait for containers, so more workers than cores still pay.
test: .venv/dev
	$(BIN)/pytest -q -n 4 --dist worksteal --durations 15 $(ARGS)

# The slow tests each keep a core busy, or wait on a clock.
test-all: test
	$(BIN)/pytest -q -n 2 --dist loadfile --durations 15 -m slow $(ARGS)

test-live: .venv/dev
	$(BIN)/pytest -q -m slow tests/live $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p loopbox
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: .venv/dev
	$(BIN)/python -m benchmarks.bench $(ARGS)

bench-auto: .venv/dev
	$(BIN)/python -m benchmarks.auto $(ARGS)

bench-languages: .venv/dev
	$(BIN)/python -m benchmarks.languages $(ARGS)

bench-fixes: .venv/dev
	$(BIN)/python -m benchmarks.fixes $(ARGS)

bench-releases: .venv/dev
	$(BIN)/python -m benchmarks.releases $(ARGS)

soak: .venv/dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

.venv/base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "loopbox needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev: .venv/base
	$(INSTALL) --editable '.[dev,mcp,ray]'
	touch $@
