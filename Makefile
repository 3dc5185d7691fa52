PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench chaos install redis

demo: install
	$(BIN)/geventpush demo

# More workers than two cores, since much of the time goes to waiting.
WORKERS ?= 5
test: $(VENV)/tools redis
	@$(BIN)/python -m tests.support.workers $(WORKERS) $(ARGS)

lint: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: $(VENV)/tools redis
	$(BIN)/python -m bench $(ARGS)

chaos: $(VENV)/tools redis
	$(BIN)/python -m bench.chaos $(ARGS)

install: $(VENV)/product redis

redis:
	@sh deploy/install-redis.sh

$(VENV)/product: setup.py requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "geventpush needs Python 3.11 or later. Name one: make PYTHON=python3.12 demo")'
	$(PYTHON) -m venv $(VENV)
	$(PIP) --constraint requirements.txt --editable '.[mysql,postgresql,supervisor]'
	@touch $@

$(VENV)/tools: $(VENV)/product
	$(PIP) --requirement requirements.txt
	@touch $@
