PYTHON ?= python3
# `make test TESTS=` adds the tests that need other programs; .ci/run installs those.
TESTS ?= not programs
BIN := .venv/bin

.PHONY: serve test install gpu constraints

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

# DATA holds photos/ and labelled sets; PEERS is the peers' Python. See docs/performance.md.
gpu: .venv/.installed-dev
	$(BIN)/python benchmarks/parity.py $(DATA) --device cuda
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/features.py $(DATA)/photos $(firstword $(wildcard $(DATA)/*/train)) --device cuda
	for backbone in ViT-B-32/openai ViT-B-16/openai; do \
		$(BIN)/python benchmarks/serving.py $(DATA)/photos $(PEERS) --device cuda --backbone $$backbone --rate 100 || exit; \
	done

# Pin what .venv holds now. torch pins its own CUDA libraries, which differ by platform.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable \
		| grep -viE '^(nvidia|cuda|triton|pip=|setuptools=)' | sed 's/+.*//' > constraints.txt
