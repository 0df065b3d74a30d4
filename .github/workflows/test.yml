name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "7 4 * * 1"

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      # The weekly run is that of `scripts/test --all`.
      PYTEST_ALL: ${{ github.event_name == 'schedule' && '1' || '' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Run every check
        if: runner.os == 'Linux'
        run: .ci/run
      - name: Install the programs that tests drive
        if: runner.os == 'macOS'
        run: brew install tmux nats-server ripgrep
      # With CI set, a test that needs a program found only on Linux would fail instead of skipping.
      - name: Run the tests
        if: runner.os != 'Linux'
        shell: bash
        run: env -u CI python scripts/test
