# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PYTEST := $(BIN)/pytest
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-slow lint lint-ci test-wheel test-installs test-login test-claude test-old-codex
.PHONY: test-toolchains test-cluster soak bench pictures skills

demo: .venv/.installed
	$(BIN)/codex-worker demo

test: .venv/.dev
	$(PYTEST) -n auto --dist worksteal

test-slow: .venv/.dev
	$(PYTEST) -n auto --dist worksteal -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lint-ci: .venv/actionlint
	.venv/actionlint/bin/actionlint

test-wheel: .venv/.dev
	bash .ci/wheel

test-installs: .venv/.dev
	bash .ci/installs

test-login: .venv/.dev
	unshare --map-root-user --net sh -c 'ip link set lo up && $(PYTEST) -m login'

test-claude: .venv/.dev .venv/.claude
	$(PYTEST) -m claude

test-old-codex: .venv/.dev .venv/old-codex
	OLD_CODEX=$(CURDIR)/.venv/old-codex/codex_cli_bin/bin/codex $(PYTEST) -m old_codex

test-toolchains: .venv/.dev
	bash -c '. .ci/toolchains && $(PYTEST) -m toolchains'

test-cluster: .venv/.dev .venv/.ray
	$(PYTEST) -m cluster

soak: .venv/.dev
	$(PYTEST) -m soak -s

bench: .venv/.dev
	$(BIN)/python -m benchmarks

pictures: .venv/.dev
	$(BIN)/python docs/pictures.py

skills: .venv/.installed
	$(BIN)/python -c "from pathlib import Path; from codex_worker.onboarding.skills import write_plugin; write_plugin(Path())"

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.claude: .venv/.installed
	$(BIN)/python -m pip install --quiet --group $(subst .venv/.,,$@)
	touch $@

.venv/.ray: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable ".[ray]"
	touch $@

.venv/actionlint: | .venv/.installed
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge actionlint

.venv/old-codex: | .venv/.installed
	$(BIN)/python -m pip install --quiet --no-deps --target $@ openai-codex-cli-bin==0.153.4
