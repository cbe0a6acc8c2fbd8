PYTHON ?= python3
BIN = .venv/bin
# Many tests wait for real processes, so there are more workers than cores.
WORKERS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 2)))

.PHONY: run test test-agents lint bench screenshots

run: .venv/installed-web
	$(BIN)/wakeful --store .demo/schedules.db serve --load examples/routines.toml

test: .venv/installed-test
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

test-agents: .venv/installed-test .agents/installed
	tests/coding/isolated $(BIN)/pytest -n auto tests/coding

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m bench

screenshots: .venv/installed-test
	$(BIN)/python -m tests.adapters.web.showcase

.venv/pages/installed: tests/adapters/web/package.json $(BIN)/uv
	mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error
	touch $@

.agents/installed: tests/coding/package.json
	mkdir -p .agents
	cp $< .agents
	npm install --prefix .agents --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error
	cd .agents/node_modules/@anthropic-ai/claude-code && $(CURDIR)/tests/coding/isolated node install.cjs
	cd .agents/node_modules/opencode-ai && $(CURDIR)/tests/coding/isolated node postinstall.mjs
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/installed-%: pyproject.toml $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	touch $@
