name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git python3
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: .ci/run
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

  hardware:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, isa: avx2 }
          - { os: ubuntu-24.04-arm, isa: neon }
          - { os: macos-15, isa: neon }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -e ".[test]" && fastkern selftest && pytest -n auto
        env:
          FASTKERN_TEST_REQUIRE: ${{ matrix.isa }}

  windows:
    runs-on: windows-2025
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - shell: bash
        run: |
          source .ci/windows-clang
          pip install -e ".[test]"
          fastkern selftest
          pytest -n auto @.ci/windows-tests
