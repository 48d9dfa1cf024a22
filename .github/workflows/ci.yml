name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # pip then prefers torch's CPU build, which is gigabytes smaller.
  CPU_WHEELS: https://download.pytorch.org/whl/cpu

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        triton: ["triton==3.6.0", "triton"] # the oldest that is supported, and the newest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: PIP_EXTRA_INDEX_URL="$CPU_WHEELS" make .venv/.ready
      - run: .venv/bin/python -m pip install --upgrade "${{ matrix.triton }}"
      - run: .ci/run

  oldest:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: PIP_EXTRA_INDEX_URL="$CPU_WHEELS" make .venv/.ready TORCH=2.11.0
      - run: .venv/bin/python -m pip install numpy==2.2.5 scipy==1.15.0 ml_dtypes==0.5.0
      - run: make test

  debug:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: PIP_EXTRA_INDEX_URL="$CPU_WHEELS" make .venv/.ready
      - run: make test-debug

  # Without a GPU this compares the host's work alone. The variable BENCHMARK_RUNNER can name a runner that has one.
  compare:
    if: github.event_name == 'pull_request'
    # Pull requests from forks stay on GitHub's runners.
    runs-on: ${{ !github.event.pull_request.head.repo.fork && vars.BENCHMARK_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # a merge, whose first parent is the base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: command -v nvidia-smi || PIP_EXTRA_INDEX_URL="$CPU_WHEELS" make .venv/.ready
      - run: make bench-compare A=HEAD^ B=HEAD
