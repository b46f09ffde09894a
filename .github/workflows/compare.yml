name: Compare speed

on:
  pull_request:

permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Benchmark the base and the pull request
        shell: bash
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          git branch --force main origin/main
          asv_bench/compare "$BASE" HEAD | tee -a "$GITHUB_STEP_SUMMARY"
