PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: demo test test-engine test-rest lint bench chaos install redis

demo: install
	$(BIN)/geventpush demo

# In two halves, since most of the time goes to waiting, and pytest-xdist cannot run under gevent.
test: .venv/tools redis
	@$(MAKE) --no-print-directory --jobs 2 --keep-going --output-sync test-engine test-rest

test-engine:
	$(BIN)/pytest tests/engine tests/scaling tests/test_chaos.py

test-rest:
	$(BIN)/pytest --ignore tests/engine --ignore tests/scaling --ignore tests/test_chaos.py

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/tools redis
	$(BIN)/python -m bench.speed $(ARGS)
	$(BIN)/python -m bench.sizing
	$(BIN)/python -m bench.campaigns
	$(BIN)/python -m bench.api
	$(BIN)/python -m bench.providers
	$(BIN)/python -m bench.timing
	$(BIN)/python -m bench.sharing
	$(BIN)/python -m bench.memory

chaos: .venv/tools redis
	$(BIN)/python -m bench.chaos $(ARGS)

install: .venv/product redis

redis:
	@sh deploy/install-redis.sh

.venv/product: setup.py requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "geventpush needs Python 3.11 or later. Name one: make PYTHON=python3.12 demo")'
	$(PYTHON) -m venv .venv
	$(PIP) --constraint requirements.txt --editable '.[mysql,postgresql]' supervisor
	@touch $@

.venv/tools: .venv/product
	$(PIP) --requirement requirements.txt
	@touch $@
