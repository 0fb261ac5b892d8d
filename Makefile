PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist worksteal
FUZZ := tests/stateful tests/fuzz
# The simulator's environment for tests and benchmarks, unless an existing one is named.
OPENTRONS := $(if $(BENCHGATE_OPENTRONS_PYTHON),,build/opentrons/pyvenv.cfg)

.PHONY: demo test fuzz lint bench soak

demo: .venv/.installed
	$(BIN)/benchgate demo

test: .venv/.developing $(OPENTRONS)
	$(BIN)/python -m compileall -q src
	$(PYTEST) $(addprefix --ignore ,$(FUZZ))

fuzz: .venv/.developing $(OPENTRONS)
	$(BIN)/python -m compileall -q src
	$(PYTEST) $(FUZZ)

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

bench: .venv/.developing $(OPENTRONS)
	$(BIN)/python -m compileall -q src bench
	$(BIN)/python -m bench $(ONLY)

soak: .venv/.developing
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m soak $(ONLY)

build/opentrons/pyvenv.cfg: | .venv/.installed
	$(BIN)/benchgate setup opentrons --into build/opentrons

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
