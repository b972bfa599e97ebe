PYTHON ?= python3
# `make test TESTS=` adds the tests that need other programs; .ci/run installs those.
TESTS ?= not programs
BIN := .venv/bin

.PHONY: serve test install constraints

serve: .venv/.installed
	$(BIN)/calclip serve

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -m "$(TESTS)"

install: .venv/.installed

.venv/.installed .venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.$(if $(findstring dev,$@),[dev])'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Pin what .venv holds now. torch pins its own CUDA libraries, which differ by platform.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable \
		| grep -viE '^(nvidia|cuda|triton|pip=|setuptools=)' | sed 's/+.*//' > constraints.txt
