# Needs only Python 3.11 or later. ARGS goes to the target's program: make test ARGS="tests/queue -x"

BIN := .venv/bin
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(NEW_ENOUGH) 2>/dev/null && echo $$name && break; done)
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PIN := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate --no-header
ASYNCAPI_PARSER := $(if $(shell command -v npm),schemas/node_modules/.package-lock.json)

.PHONY: help install demo test test-quick lint infra-up infra-down chaos bench pin servers browser
.NOTPARALLEL:

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

install: .venv/.runtime ## install .venv/bin/subsched, and compile its kernels
	@$(BIN)/python -m compileall -q service
	$(BIN)/python -c "import subsched.engine"

demo: install ## watch a sample fleet being scheduled, without Kafka or Redis
	$(BIN)/subsched demo $(or $(ARGS),--seconds 35)

test: .venv/.dev install servers browser $(ASYNCAPI_PARSER) ## run every test, on real Kafka, Redis, Kubernetes and Chromium too
	$(BIN)/python -m pytest $(or $(ARGS),--numprocesses 3 --dist loadfile --no-loadscope-reorder)

test-quick: .venv/.dev install ## run all but the slow tests: under a minute, and no server
	$(BIN)/python -m pytest -m "not slow" $(ARGS)

lint: .venv/.dev ## check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

infra-up: .venv/.runtime servers ## start Kafka and Redis on loopback; then: . .infra/env
	$(BIN)/python -m infra up $(ARGS)

infra-down: .venv/.runtime ## stop them, and delete their data
	$(BIN)/python -m infra down

chaos: .venv/.dev install servers ## crash instances and servers under load, and check the topics
	$(BIN)/python -m chaos $(ARGS)

bench: .venv/.dev install servers browser ## run the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

pin: .venv/.dev ## rewrite the requirements files from pyproject.toml; ARGS=--upgrade moves versions
	$(PIN) --extra dev --output-file requirements-dev.txt $(ARGS)
	$(PIN) --constraint requirements-dev.txt --output-file requirements.txt

# These three may fail: whatever needs a missing program says so itself, and the rest can still run.
servers: .venv/.runtime
	-$(BIN)/python -m infra install

browser: .venv/.runtime
	-$(BIN)/python -m infra browser

schemas/node_modules/.package-lock.json: schemas/package-lock.json
	-npm ci --ignore-scripts --no-audit --no-fund --loglevel error --prefix schemas

$(BIN)/python:
	@$(or $(PYTHON),false) $(NEW_ENOUGH) || { echo "Python 3.11 or later is needed: make PYTHON=/path/to/it" >&2; exit 1; }
	$(PYTHON) -m venv --without-pip .venv

$(BIN)/pip3: | $(BIN)/python
	@$(BIN)/python -m ensurepip >/dev/null || { echo "On Debian and Ubuntu: apt install python3-venv" >&2; exit 1; }

.venv/.runtime: requirements.txt pyproject.toml | $(BIN)/pip3
	$(PIP_INSTALL) --requirement requirements.txt --editable .
	@touch $@

.venv/.dev: requirements-dev.txt | .venv/.runtime
	$(PIP_INSTALL) --requirement requirements-dev.txt
	@touch $@
