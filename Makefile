# Needs Rust 1.100, a C compiler and Python 3.11 or later. Everything else is installed into $(VENV).

PYTHON ?= python3
VENV ?= $(CURDIR)/.venv
INSTALL ?= $(VENV)/bin/python -m pip install --quiet
# `release` for a build that is worth timing.
PROFILE ?= dev
TARGETS ?= --all-targets

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
LIBRARY := $(TARGET)/lib_native.$(if $(filter Darwin,$(shell uname)),dylib,so)
MODULE := python/agent_decision_ledger/_native.abi3.so

export PYO3_PYTHON := $(VENV)/bin/python
export PYO3_BUILD_EXTENSION_MODULE := 1
export PYTHONPATH := $(CURDIR)/python
export PATH := $(TARGET):$(VENV)/bin:$(PATH)

.PHONY: example test lint benchmark build

example: build $(VENV)/example.installed
	$(VENV)/bin/python examples/support_agent.py

test: build $(VENV)/test.installed
	cargo test --workspace --profile $(PROFILE) $(if $(MERKLE_CASES),-- --include-ignored)
	$(VENV)/bin/python -m pytest --numprocesses=auto --dist=worksteal

lint: $(VENV)/lint.installed
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# Needs ripgrep, a PostgreSQL server and 40 GB of disk. ARGS="recording plugin" runs some parts only.
benchmark: $(VENV)/benchmark.installed
	$(MAKE) build PROFILE=release TARGETS="--lib --bins --example synthetic"
	PATH="$(dir $(TARGET))release:$$PATH" $(VENV)/bin/python -m benchmarks --scratch $(dir $(TARGET)) $(ARGS)

# Every cargo command takes the whole workspace, so that features agree and each crate is compiled once.
build: | $(VENV)/pyvenv.cfg
	cargo build --workspace $(TARGETS) --profile $(PROFILE)
	cmp -s $(LIBRARY) $(MODULE) || { rm -f $(MODULE) && cp $(LIBRARY) $(MODULE); }

# One of the dependency groups in pyproject.toml.
$(VENV)/%.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --group $*
	touch $@

# Once activated, it has the package and the command of this checkout.
$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet 'pip>=25.1'
	echo $(CURDIR)/python > "$$($(VENV)/bin/python -c 'import site; print(site.getsitepackages()[0])')/checkout.pth"
	ln -sf $(TARGET)/decision-ledger $(VENV)/bin/
