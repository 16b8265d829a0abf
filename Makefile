PYTHON ?= python3
BIN := .venv/bin
# Stamps: gpuwarden is installed in .venv, and so are the development tools.
INSTALLED := .venv/.installed
READY := .venv/.ready

.PHONY: demo test lint soak bench sandbox generate lock

demo: $(INSTALLED)  ## The real server, on the examples, with no cluster
	@$(BIN)/gpuwarden demo

test: $(READY)  ## Every test but the long ones
	$(BIN)/pytest

lint: $(READY)  ## Style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(READY)  ## The long fault tests
	$(BIN)/pytest -m soak

bench: $(READY)  ## The benchmarks, or only some: make bench PARTS="admission gate"
	$(BIN)/python -m benchmarks $(PARTS)

sandbox: $(INSTALLED)  ## A local control plane with gpuwarden installed: make sandbox FLAGS=--mixed
	@$(BIN)/gpuwarden sandbox $(FLAGS)

generate: $(READY)  ## The CRDs, the plain install and the reference, from the types and the chart
	$(BIN)/python -m deploy.generate
	$(BIN)/python -m docs.generate

lock:  ## Pin the dependencies again; needs uv
	uv pip compile -q --universal --python-version 3.11 --no-header pyproject.toml --extra dev -o requirements-dev.lock
	uv pip compile -q --universal --python-version 3.11 --no-header pyproject.toml --no-annotate -c requirements-dev.lock -o requirements.lock

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@

$(READY): $(INSTALLED) requirements-dev.lock
	$(BIN)/pip install --quiet --requirement requirements-dev.lock
	@touch $@
