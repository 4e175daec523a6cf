# Needs Rust, a C compiler and Python 3.11 or later. Everything else is installed into $(VENV).

PYTHON ?= python3
VENV ?= $(CURDIR)/.venv
# `release` for a build that is worth timing.
PROFILE ?= dev

TARGET := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
LIBRARY := $(TARGET)/lib_native.$(if $(filter Darwin,$(shell uname)),dylib,so)
MODULE := python/agent_decision_ledger/_native.abi3.so

export PYO3_PYTHON := $(VENV)/bin/python
export PYO3_BUILD_EXTENSION_MODULE := 1
export PYTHONPATH := $(CURDIR)/python
export PATH := $(abspath $(TARGET)):$(VENV)/bin:$(PATH)

.PHONY: build example test lint

# Every cargo command takes the whole workspace, so that features agree and each crate is compiled once.
build: $(VENV)/bin/python
	cargo build --workspace --all-targets --profile $(PROFILE)
	rm -f $(MODULE) && cp $(LIBRARY) $(MODULE)

test: build
	cargo test --workspace --profile $(PROFILE)
	$(VENV)/bin/python -m pytest

lint: $(VENV)/bin/python
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)
