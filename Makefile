PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# On a machine with a GPU, the torch version whose Triton has passed the suite on a GPU.
TORCH ?= $(if $(shell nvidia-smi -L 2>/dev/null),2.11.0,2.13.0)
LAUNCHES := build/launches
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 16 --dist worksteal
CORE := frontend/_core
DECLARATIONS := $(wildcard $(CORE)/*.pxd)
BUILT := build/core-files
CORE_FILES := ls $(CORE) | grep -E '\.(pxd|so)$$' || true
BUILD_CORE := FRONTEND_COMPILED=1 $(BIN)/python setup.py --quiet
DEBUG := build/debug

.PHONY: demo core test test-all test-uncompiled test-debug lint docs bench bench-quick bench-compare bench-site bench-docs

demo: $(BUILT)
	$(BIN)/python examples/read_digits.py $(ARGS)

test: $(BUILT)
	rm -rf $(LAUNCHES)
	$(PYTEST) --keep-launches=$(LAUNCHES) -m "not slow" $(ARGS)

# With no GPU the kernels are interpreted, and then each one that ran is compiled for one.
test-all: test
	$(PYTEST) --keep-launches=$(LAUNCHES) -m slow $(ARGS)
	if [ -d $(LAUNCHES) ]; then env -u TRITON_INTERPRET $(BIN)/python -m tritonops.runtime.offline $(LAUNCHES)/*; fi

test-uncompiled: $(READY)
	FRONTEND_COMPILED=0 $(PYTEST) -m "not slow" $(ARGS)

# The core with every check on, under Python's debugging allocator. PYTHONSAFEPATH hides the usual build.
test-debug: $(READY)
	$(BUILD_CORE) build --debug --build-base $(DEBUG) --build-lib $(DEBUG)/lib
	FRONTEND_COMPILED=1 PYTHONDEVMODE=1 PYTHONSAFEPATH=1 $(PYTEST) -o pythonpath="$(DEBUG)/lib tests" \
		-k "not interpret and not cuda" tests/test_random_programs.py \
		$(addprefix tests/faults/test_,interrupts.py threads.py references.py) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m mkdocs build --strict

bench: $(READY)
	$(BIN)/python -m frontend.benchmark run $(COMMIT) $(ARGS)

bench-quick: $(BUILT)
	$(BIN)/python -m frontend.benchmark run --quick $(ARGS)

bench-compare: $(BUILT)
	$(BIN)/python -m frontend.benchmark compare $(or $(A),$(error name the commit to compare with, as in A=main)) $(B) $(ARGS)

bench-site: $(READY)
	$(BIN)/python -m asv publish --no-pull

bench-docs: $(READY)
	$(BIN)/python -m asv_tools $(RESULTS)

# $(BUILT) lists the core's .pxd and .so files, so that deleting one also triggers a rebuild.
ifneq ($(shell cat $(BUILT) 2>/dev/null),$(shell $(CORE_FILES)))
.PHONY: $(BUILT)
endif
core $(BUILT): $(READY) setup.py $(DECLARATIONS) $(wildcard $(DECLARATIONS:.pxd=.py))
	rm -f $(BUILT)
	$(BUILD_CORE) build_ext --inplace
	mkdir -p build && ($(CORE_FILES)) > $(BUILT)

# A CUDA build of torch brings the Triton that it needs. Any other gets the oldest that is supported.
# Cython is the oldest supported too. The rule above builds the core, as pip would discard the C files.
$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==$(TORCH)
	$(BIN)/python -m pip show --quiet triton 2>/dev/null || $(BIN)/python -m pip install --quiet triton==3.6.0
	FRONTEND_COMPILED=0 $(BIN)/python -m pip install --quiet cython==3.3.0 --editable ".[dev,docs,examples,speech]"
	touch $@
