name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: git branch --force main origin/main || true
      - run: .ci/run

  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install -e ".[test]"
      - run: pytest -n auto

  speed:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -e ".[dev]"
      - run: python -m bench.suite.gate "origin/$GITHUB_BASE_REF"

  history:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: asv-history
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install asv virtualenv
      - name: Check out the results so far
        run: |
          if git show-ref --quiet origin/asv-results; then
            git worktree add .asv/results asv-results
          else
            git worktree add --orphan -b asv-results .asv/results
          fi
      - name: Measure this commit
        run: |
          asv machine --yes --machine github-actions
          asv run --machine github-actions --show-stderr 'HEAD^!'
          asv publish
      - name: Keep the results
        working-directory: .asv/results
        run: |
          git add --all
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Measure $GITHUB_SHA"
          git push origin asv-results
      - uses: actions/upload-artifact@v4
        with:
          name: asv-site
          path: .asv/html
          include-hidden-files: true
