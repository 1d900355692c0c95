# Every target installs what it needs into .venv. Pass flags with ARGS="...".

# Python 3.12 is preferred because Lambda runs it; 3.11 and later work.
PYTHON ?= $(shell PYENV_VERSION=3.12 python3.12 -c 'import sys; print(sys.executable)' 2>/dev/null \
	|| echo python3)
BIN := .venv/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python
COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

CLIENT := clients/python/context_broker_client
CDK := .venv/cdk/node_modules/.bin/cdk
CDK_VERSION := 2.1149.0
OUTPUTS := build/outputs.json
CONFORMANCE := .venv/conformance/node_modules/.bin/conformance
# The first line of releases that covers MCP's 2026 revision.
CONFORMANCE_VERSION := 0.2.0-alpha.12
CODEX := .venv/codex/node_modules/.bin/codex
CODEX_VERSION := 0.177.3
MEM0 := .venv/mem0/bin/python
MEM0_VERSION := 2.2.1
EMULATOR := .venv/emulator/bin/ministack
ADAPTERS := .venv/adapters/bin
TYPESCRIPT := clients/typescript
TSC := $(TYPESCRIPT)/node_modules/.bin/tsc

# Node comes from the environment too, for the CDK and the TypeScript client.
export PATH := $(CURDIR)/$(BIN):$(PATH)
export CDK_DISABLE_CLI_TELEMETRY := true

.PHONY: serve test test-localstack conformance lint format lock reference release
.PHONY: test-codex test-adapters lint-adapters test-arm64
.PHONY: synth bootstrap deploy smoke
.PHONY: bench bench-windows bench-recall bench-search bench-knowledge bench-proxy bench-brokering
.PHONY: bench-documents bench-briefing bench-peer bench-weights bench-selective bench-languages bench-profile
.PHONY: bench-agents bench-growth bench-import bench-tools bench-cold-start bench-interfaces bench-usage bench-document-files bench-spaces

serve: .venv/.serve
	@exec $(BIN)/context-broker serve $(ARGS)

test: .venv/.dev $(CDK) $(EMULATOR) $(TSC)
	$(BIN)/python -m tests.support.browser
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

test-localstack: .venv/.dev $(CDK) $(TSC)
	CONTEXT_BROKER_TEST_AWS_URL=$(or $(URL),http://127.0.0.1:4566) $(BIN)/pytest tests/aws $(ARGS)

test-codex: .venv/.dev $(CODEX)
	$(BIN)/python -m tests.support.codex tests/codex $(ARGS)

test-adapters: .venv/.serve $(ADAPTERS)/pytest
	PYTHONPATH=layers/core $(ADAPTERS)/pytest --confcutdir tests/adapters tests/adapters $(ARGS)

lint-adapters: $(ADAPTERS)/pytest
	$(ADAPTERS)/mypy --cache-dir .venv/adapters/mypy $(CLIENT)/adapters/*.py

test-arm64: .venv/.deploy
	$(BIN)/python -m tests.support.arm64

conformance: .venv/.dev $(CONFORMANCE)
	$(BIN)/python -m tests.hostile.conformance $(CONFORMANCE)

synth: .venv/.deploy $(CDK)
	$(CDK) synth --quiet --no-notices $(ARGS)

bootstrap: .venv/.deploy $(CDK)
	$(CDK) bootstrap --no-notices $(ARGS)

deploy: .venv/.deploy $(CDK)
	$(CDK) deploy --all --no-notices --outputs-file $(OUTPUTS) $(ARGS)
	@$(BIN)/python -m infra.ready $(OUTPUTS) $(ARGS)

smoke: .venv/.deploy
	@$(BIN)/python -m infra.smoke "$(URL)"

lint: .venv/.dev $(TSC)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry layers/core clients/python
	$(TSC) --noEmit --project $(TYPESCRIPT)

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

release: .venv/.dev
	$(BIN)/python -m tests.support.release

reference: .venv/.serve
	$(BIN)/python -m generators

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-growth: .venv/.dev
	$(BIN)/python -m benchmarks.growth $(ARGS)

bench-peer: .venv/.dev $(MEM0)
	$(BIN)/python -m benchmarks.peer "$(DATA)" $(MEM0) $(ARGS)

bench-windows: .venv/.dev
	$(BIN)/python -m benchmarks.windows "$(DATA)" $(ARGS)

bench-agents: .venv/.dev
	$(BIN)/python -m benchmarks.agents "$(DATA)" $(ARGS)

bench-selective: .venv/.dev
	$(BIN)/python -m benchmarks.selective "$(DATA)" $(ARGS)

bench-briefing: .venv/.dev
	$(BIN)/python -m benchmarks.briefing "$(DATA)" $(ARGS)

bench-document-files: .venv/.dev
	$(BIN)/python -m benchmarks.document_files $(ARGS)

bench-documents: .venv/.dev
	$(BIN)/python -m benchmarks.documents "$(DATA)" $(ARGS)

bench-profile: .venv/.dev
	$(BIN)/python -m benchmarks.profiles "$(DATA)" $(ARGS)

bench-languages: .venv/.dev
	$(BIN)/python -m benchmarks.languages $(ARGS)

bench-recall: .venv/.dev
	$(BIN)/python -m benchmarks.recall "$(DATA)" $(ARGS)

bench-weights: .venv/.dev
	$(BIN)/python -m benchmarks.weights "$(DATA)" $(ARGS)

bench-search: .venv/.dev
	$(BIN)/python -m benchmarks.search_speed "$(DATA)" $(ARGS)

bench-spaces: .venv/.dev
	$(BIN)/python -m benchmarks.spaces "$(DATA)" $(ARGS)

bench-knowledge: .venv/.dev
	$(BIN)/python -m benchmarks.knowledge $(ARGS)

bench-proxy: .venv/.dev
	$(BIN)/python -m benchmarks.proxy $(ARGS)
	$(BIN)/python -m benchmarks.transcripts

bench-brokering: .venv/.dev
	$(BIN)/python -m benchmarks.brokering $(ARGS)

bench-import: .venv/.dev
	$(BIN)/python -m benchmarks.importing $(ARGS)

bench-tools: .venv/.dev
	$(BIN)/python -m benchmarks.tools "$(DATA)" $(ARGS)

bench-cold-start: .venv/.dev
	$(BIN)/python -m benchmarks.cold_start $(ARGS)

bench-interfaces: .venv/.dev
	$(BIN)/python -m benchmarks.interfaces $(ARGS)

bench-usage: .venv/.dev
	$(BIN)/python -m benchmarks.usage

lock: $(UV)
	$(COMPILE) pyproject.toml --group dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml -c requirements/dev.txt -o requirements/serve.txt
	$(COMPILE) pyproject.toml --group deploy -c requirements/dev.txt -o requirements/deploy.txt
	$(COMPILE) --group layer -c requirements/dev.txt -o requirements/layer.txt
	$(COMPILE) clients/python/pyproject.toml --all-extras --group adapters -o requirements/adapters.txt
	echo ministack | $(COMPILE) - -o requirements/emulator.txt

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

$(CDK): | .venv/.deploy
	$(BIN)/npm install --silent --no-audit --no-fund --prefix .venv/cdk aws-cdk@$(CDK_VERSION)

$(TSC): $(TYPESCRIPT)/package-lock.json | .venv/.dev
	$(BIN)/npm ci --silent --no-audit --no-fund --ignore-scripts --include=dev --prefix $(TYPESCRIPT)
	@touch $@

$(CONFORMANCE): | .venv/.dev
	$(BIN)/npm install --silent --no-audit --no-fund --prefix .venv/conformance \
		@modelcontextprotocol/conformance@$(CONFORMANCE_VERSION)

$(CODEX): | .venv/.dev
	$(BIN)/npm install --silent --no-audit --no-fund --ignore-scripts --prefix .venv/codex \
		@openai/codex@$(CODEX_VERSION)

# The peer of `bench-peer`, with what our embedder needs.
$(MEM0): | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv/mem0
	$(UV) pip install --quiet --python .venv/mem0 mem0ai==$(MEM0_VERSION) onnxruntime orjson "tokenizers>=1"

# It pins botocore, so it has an environment of its own.
$(EMULATOR): requirements/emulator.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv/emulator
	$(UV) pip install --quiet --python .venv/emulator -r $<
	@touch $@

# Strands needs an older MCP library than the broker, which therefore runs in a process of its own.
$(ADAPTERS)/pytest: requirements/adapters.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv/adapters
	$(UV) pip install --quiet --python .venv/adapters -r $< -e clients/python
	@touch $@

.venv/.%: requirements/%.txt pyproject.toml | $(UV)
	$(INSTALL) -r $< -e .
	@touch $@
