PYTHON ?= python3
BIN := .venv/bin
LOCK := $(BIN)/uv pip compile -q --python-version 3.11 --no-header --no-annotate
TYPESCRIPT := tests/clients/typescript
NODE_MODULES := $(if $(shell command -v npm),$(TYPESCRIPT)/node_modules/.package-lock.json)

.PHONY: serve test lint bench openapi lock

serve: .venv/serve.installed
	$(BIN)/fitline serve $(ARGS)

test: .venv/dev.installed .venv/inference/installed .venv/recipes/installed $(NODE_MODULES)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.installed .venv/peers/installed .venv/forecasters/installed .venv/boosters/installed .venv/effects/installed
	$(BIN)/python -m benchmarks $(ARGS)

openapi: .venv/serve.installed
	$(BIN)/fitline openapi > openapi.yaml

lock: $(BIN)/uv
	$(LOCK) --universal pyproject.toml --all-extras --group dev -o requirements/dev.txt
	$(LOCK) --universal pyproject.toml -c requirements/dev.txt -o requirements/serve.txt
	$(LOCK) --universal pyproject.toml --all-extras -c requirements/dev.txt -o requirements/cluster.txt
	$(LOCK) requirements/peers.in -o requirements/peers.txt
	$(LOCK) requirements/forecasters.in -o requirements/forecasters.txt
	$(LOCK) requirements/effects.in -o requirements/effects.txt
	$(LOCK) requirements/inference.in -o requirements/inference.txt
	$(LOCK) requirements/recipes.in -o requirements/recipes.txt
	$(LOCK) requirements/boosters.in -o requirements/boosters.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q $(shell grep "^uv==" requirements/dev.txt)

.venv/%.installed: requirements/%.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -r $< -e .
	touch $@

# Peers, stock inference clients and the recipes' data bring what the service must not, so each has its own environment.
.venv/%/installed: requirements/%.txt | $(BIN)/uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/$*
	$(BIN)/uv pip install -q --python .venv/$*/bin/python -r $<
	touch $@

$(TYPESCRIPT)/node_modules/.package-lock.json: $(TYPESCRIPT)/package-lock.json
	npm ci --silent --no-audit --no-fund --prefix $(TYPESCRIPT)
