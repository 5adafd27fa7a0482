PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test quick lint install

demo: $(VENV)/installed
	$(BIN)/raincast demo

test: install
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadfile

# The library and the features' rules, with no server, browser or training.
QUICK := tests/model tests/service/tiles tests/service/geo tests/service/*/test_rules.py
quick: install
	$(BIN)/pytest -q -n auto --maxprocesses 8 $(QUICK) --ignore tests/model/training --ignore tests/model/test_skill.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(VENV)/installed-dev

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

# The test tools are apart, because not all of them have wheels wherever raincast runs.
$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install -c constraints.txt -e ".[dev]"
	touch $@
