# Every target sets up what it needs in .venv. PYTHON chooses the interpreter that makes it.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
BUILD_INPUTS := pyproject.toml setup.py $(shell find src -name '*.[ch]')

.PHONY: help demo test test-all lint bench interop wheel

help:
	@echo "make demo     stream training batches from a small generated dataset"
	@echo "make test     run the quick tests; ARGS='tests/video -x' goes to pytest"
	@echo "make test-all run every test"
	@echo "make lint     check style and types"
	@echo "make bench    compare with other libraries; VIDEOS=folder uses your own videos"
	@echo "make interop  compare with real Datumaro and LeRobot"
	@echo "make wheel    build a manylinux wheel for this machine's processor, in dist/"

demo: .venv/.installed
	$(BIN)/framefeed demo

test: .venv/.installed-dev
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: .venv/.installed-dev
	$(PYTEST) $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench:
	benchmarks/run.sh $(VIDEOS)

interop: .venv/.installed-dev
	interop/run.sh
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[hosts]'
	interop/run_lerobot.sh $(BIN)/python

# Built from the source archive, so that nothing stale gets in. PyAV's wheels need glibc 2.28, and
# auditwheel fails if ours needs a later one.
wheel: .venv/.installed-wheel
	rm -rf build/wheel
	$(BIN)/python -m build --quiet --outdir build/wheel
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --strip --wheel-dir dist \
		--plat manylinux_2_28_$$(uname -m) --only-plat build/wheel/*.whl

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "framefeed needs Python 3.11 or later. Try: make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-dev: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.installed

.venv/.installed-wheel: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'build>=1.4' auditwheel patchelf
	@touch $@
