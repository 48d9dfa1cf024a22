PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
LAUNCHES := build/launches

.PHONY: demo test lint bench

demo: $(READY)
	$(BIN)/python examples/read_digits.py $(ARGS)

# With no GPU the kernels are interpreted, and then each one that ran is compiled for sm_80 and sm_90.
test: $(READY)
	rm -rf $(LAUNCHES)
	$(BIN)/python -m pytest -q -n auto --maxprocesses 16 --keep-launches $(LAUNCHES) $(ARGS)
	if [ -d $(LAUNCHES) ]; then env -u TRITON_INTERPRET $(BIN)/python -m tritonops.runtime.offline $(LAUNCHES)/*; fi

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same --show-stderr $(ARGS)

# A CUDA build of torch brings the Triton that it needs. Any other gets the oldest that is supported.
$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip show --quiet triton 2>/dev/null || $(BIN)/python -m pip install --quiet triton==3.6.0
	$(BIN)/python -m pip install --quiet --editable ".[dev,examples]"
	touch $@
