name: Performance history

on:
  push:
    branches: [main]

permissions:
  contents: write
  pages: write
  id-token: write

concurrency: asv-results

jobs:
  history:
    runs-on: ubuntu-24.04
    environment: github-pages
    env:
      ASV_MACHINE: github-ubuntu
      RESULTS: asv_bench/.asv/results
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Check out the results so far
        run: |
          git worktree add "$RESULTS" asv-results ||
            git worktree add --orphan -b asv-results "$RESULTS"
      - name: Benchmark the recent commits that lack results
        run: asv_bench/history main~8..main
      - name: Append them
        if: ${{ !cancelled() }}
        working-directory: ${{ env.RESULTS }}
        run: |
          git add --all
          git diff --cached --quiet || git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com \
            commit -m "Add results up to $GITHUB_SHA"
          git push origin asv-results
      - uses: actions/upload-pages-artifact@v3
        if: ${{ !cancelled() }}
        with:
          path: asv_bench/.asv/html
      - uses: actions/deploy-pages@v4
        if: ${{ !cancelled() }}
