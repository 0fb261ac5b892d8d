PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist worksteal
FUZZ := tests/stateful tests/fuzz tests/lab/test_any_order.py tests/lab/ledger/test_conservation.py
# The simulator's environment for tests and benchmarks, unless an existing one is named.
OPENTRONS := $(if $(BENCHGATE_OPENTRONS_PYTHON),,build/opentrons/pyvenv.cfg)
# Opentrons' robot server needs Python 3.10, and is tested only if its source folder is named.
PYTHON310 ?= python3.10
ROBOT_SERVER := $(if $(BENCHGATE_OPENTRONS_ROBOT_SERVER),build/robot-server/.installed)
SILA_SERVERS := build/sila-servers/.installed build/sila-tester/.installed
MCP_1 := build/mcp-1/.installed
# Without npm, the tests that need its packages are skipped.
NPM := $(shell command -v npm)
MCP_TYPESCRIPT := $(if $(NPM),tests/serve/mcp/typescript/node_modules/.installed)
AXE := $(if $(NPM),tests/serve/console/axe/node_modules/.installed)

# Thousands of processes start in the tests, and each would compile its modules afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-robots test-instruments test-console test-windows fuzz lint bench soak

demo: .venv/.installed
	$(BIN)/benchgate demo

test: .venv/.developing $(OPENTRONS)
	$(PYTEST) -m "not robot and not instrument and not browser" $(addprefix --ignore ,$(FUZZ))

test-robots: .venv/.developing $(OPENTRONS) $(ROBOT_SERVER)
	$(BIN)/pytest -m robot -ra tests/drivers tests/cli

test-instruments: .venv/.developing $(OPENTRONS) $(SILA_SERVERS) $(MCP_1) $(MCP_TYPESCRIPT)
	$(BIN)/pytest -n 6 --dist worksteal -m instrument -ra tests/drivers tests/testing tests/serve/mcp

test-console: .venv/.developing $(OPENTRONS) $(AXE)
	$(BIN)/pytest -n 2 --dist loadfile -m browser -ra tests/serve

# Only the files that have the mark are named, since collecting the others takes long under Wine.
test-windows: build/windows/.installed
	tests/wine/run -m compileall -q src
	tests/wine/run -m pytest -n 2 --dist worksteal -m wine -ra \
		$(or $(ONLY),$(shell grep -rl --include='test_*.py' mark.wine tests))

fuzz: .venv/.developing $(OPENTRONS)
	$(PYTEST) $(FUZZ)

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

bench: .venv/.developing $(OPENTRONS) build/sila-servers/.installed
	$(BIN)/python -m compileall -q src bench
	$(BIN)/python -m bench $(ONLY)

soak: .venv/.developing
	$(BIN)/python -m soak $(ONLY)

build/opentrons/pyvenv.cfg: | .venv/.installed
	$(BIN)/benchgate setup opentrons --into build/opentrons

build/robot-server/.installed:
	$(PYTHON310) -m venv --clear build/robot-server
	build/robot-server/bin/python -m pip install --quiet \
		--requirement "$(BENCHGATE_OPENTRONS_ROBOT_SERVER)/requirements.txt"
	touch $@

build/windows/.installed: pyproject.toml constraints.txt $(wildcard tests/wine/*)
	tests/wine/run --build
	touch $@

# Other people's SiLA 2 servers, which the tests start on loopback.
build/sila-servers/.installed: PINS := unitelabs-cdk==0.17.1 unitelabs-sila==0.13.0 labmcp-sila2==0.1.2 sila2==0.14.0
build/sila-tester/.installed: PINS := sila2-interop-communication-tester==0.10.3
# The MCP SDK that SCP's own clients use.
$(MCP_1): PINS := mcp==1.30.0
$(SILA_SERVERS) $(MCP_1):
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet $(PINS)
	touch $@

%/node_modules/.installed: %/package.json
	cd $* && $(NPM) install --ignore-scripts --no-audit --no-fund --no-package-lock
	touch $@

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
