PYTHON ?= python3
BIN := .venv/bin
PIPECAT := examples/pipecat/.venv
NEWEST_PYTHON ?= $(PYTHON)
NEWEST := .venv/newest
QUICK_TESTS := audio budget providers simulator tables test_api.py
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: install demo calls pipecat dev cluster local test test-all test-newest check bench

install: .venv/.installed
	@$(BIN)/python -m compileall -q voice_eval_pipeline

demo: install
	$(BIN)/voice-eval materialize suites/demo.yaml

calls: install
	$(BIN)/voice-eval materialize suites/calls.yaml

pipecat: $(PIPECAT)/.installed
	$(PIPECAT)/bin/python examples/pipecat/agent.py

dev: install
	$(BIN)/voice-eval dev

cluster: install .venv/.cluster
	$(BIN)/voice-eval cluster

local: install .venv/.local
	$(BIN)/voice-eval materialize suites/local.yaml

# Three workers on two cores, since many tests wait for a call or a server in real time.
test: install
	$(BIN)/pytest -q -n 3 --dist worksteal

# The slow tests, and those that need real models, a browser, a wheel, servers or plugins, which .ci/run installs.
test-all: test .venv/.local .venv/.cluster .venv/.livekit .venv/.sip $(PIPECAT)/.installed
	$(BIN)/pytest -q -m extended

# A quick selection on another Python, with the newest packages that pyproject.toml allows and no pins.
test-newest: install
	$(BIN)/uv venv -q --clear --python $(NEWEST_PYTHON) $(NEWEST)
	$(BIN)/uv pip install -q --python $(NEWEST)/bin/python --upgrade -e '.[dev]'
	$(NEWEST)/bin/python --version
	$(NEWEST)/bin/pytest -q -n 2 $(addprefix voice_eval_pipeline_tests/,$(QUICK_TESTS))

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	@touch $@

# Through pip, which honours a machine's own source of CPU builds of torch.
.venv/.local: .venv/.installed
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[local]'
	@touch $@

.venv/.cluster: .venv/.installed
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[cluster-dev]'
	@touch $@

.venv/.livekit: .venv/.installed
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[livekit-dev]'
	@touch $@

.venv/.sip: .venv/.installed
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[sip]'
	@touch $@

# Apart from the project's own, since Pipecat pins other versions of the libraries that they share.
$(PIPECAT)/.installed: examples/pipecat/requirements.txt | .venv/.installed
	test -x $(PIPECAT)/bin/python || $(BIN)/uv venv -q --python $(BIN)/python $(PIPECAT)
	$(BIN)/uv pip install -q --python $(PIPECAT)/bin/python --compile-bytecode -r $<
	@touch $@
